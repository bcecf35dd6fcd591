//! What every call passes through: authentication, admission, its deadline, and its log line.

use std::{sync::Arc, time::Duration};

use http::{HeaderMap, HeaderValue, Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use raycastd_proto::CLIENT_KEY;
use tokio::time::{Instant, timeout_at};
use tonic::{Code, Status, body::Body};
use tower::ServiceExt;
use tracing::{Instrument, Span, debug, info, info_span, warn};

use super::{
    Front,
    answer::{Answer, Answering},
    body::{Admitted, FREE_BYTES, SharedCharge},
    connection::Activity,
    query,
};
use crate::{error::Error, metrics::status_name};

const REQUEST_ID_KEY: &str = "x-request-id";
const HEALTH: &str = "Health";
const QUERY: &str = "Query";

/// A call in progress. It is counted and logged when dropped.
pub struct Call {
    front: Arc<Front>,
    method: &'static str,
    began: Instant,
    pub span: Span,
    pub deadline: Option<Instant>,
    /// Set once the call is authenticated. Only such calls keep a connection or a drain waiting.
    activity: Option<Arc<Activity>>,
    /// The request's bytes, which the handler may keep until the response has ended.
    request_charge: Option<SharedCharge>,
    /// `None` if the caller goes before the status does.
    status: Option<(Code, String)>,
}

pub async fn handle(
    front: Arc<Front>,
    activity: Arc<Activity>,
    request: Request<Incoming>,
) -> Response<Answering> {
    let (method, headers, began) =
        (method(request.uri().path()), request.headers(), Instant::now());
    let id = request_id(headers);
    let mut call = Call {
        span: info_span!("call", request_id = id, method),
        deadline: grpc_timeout(headers).and_then(|time| began.checked_add(time)),
        front,
        method,
        began,
        activity: None,
        request_charge: None,
        status: None,
    };
    let (span, deadline) = (call.span.clone(), call.deadline);
    let answer = call.route(activity, request).instrument(span);
    let answer = match deadline {
        Some(deadline) => timeout_at(deadline, answer).await.unwrap_or(Err(Error::Deadline)),
        None => answer.await,
    };
    let mut response = answer.unwrap_or_else(|error| Status::from(error).into_http());
    call.note_status(response.headers());
    if let Ok(id) = HeaderValue::try_from(id) {
        response.headers_mut().insert(REQUEST_ID_KEY, id);
    }
    let idle_timeout = call.front.state.config.limits.idle_timeout;
    response.map(|body| Answering::new(call, body, idle_timeout))
}

impl Call {
    async fn route(
        &mut self,
        activity: Arc<Activity>,
        request: Request<Incoming>,
    ) -> Result<Response<Answer>, Error> {
        let state = &self.front.state;
        let admitted = |body, largest, charge| Admitted::new(state.clone(), body, largest, charge);
        let request = if self.method == HEALTH {
            // Health requests are a few bytes, and come from anyone.
            request.map(|body| admitted(body, FREE_BYTES, None))
        } else {
            state.token.check_headers(request.headers())?;
            let id = request.headers().get(CLIENT_KEY).map_or(&[][..], HeaderValue::as_bytes);
            let client = state.clients.get(id, CLIENT_KEY)?;
            self.request_charge = Some(Arc::new(client.queue.charge(0)?.into()));
            activity.begin_call();
            self.activity = Some(activity);
            self.front.open_calls.send_if_modified(|count| {
                *count += 1;
                false
            });
            let (largest, charge) = (state.limits.request_bytes, self.request_charge.clone());
            let mut request = request.map(|body| admitted(body, largest, charge));
            if self.method == QUERY {
                let response = query::answer(&self.front, client, request).await;
                return Ok(response.unwrap_or_else(Status::into_http));
            }
            request.extensions_mut().insert(client);
            request
        };
        let Ok(response) = self.front.routes.clone().oneshot(request.map(Body::new)).await;
        Ok(response.map(|body| Answer::new(body.map_frame(|frame| frame.map_data(Into::into)))))
    }

    /// Keeps the gRPC status, if these headers or trailers hold one.
    pub fn note_status(&mut self, headers: &HeaderMap) {
        match headers.get(Status::GRPC_STATUS) {
            None => {}
            Some(code) if code == "0" => self.status = Some((Code::Ok, String::new())),
            Some(_) => {
                let status = Status::from_header_map(headers);
                self.status = status.map(|status| (status.code(), status.message().into()));
            }
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let late = self.deadline.is_some_and(|deadline| deadline <= Instant::now());
        let unanswered = if late { Code::DeadlineExceeded } else { Code::Cancelled };
        let (code, detail) = self.status.take().unwrap_or((unanswered, String::new()));
        let (status, time) = (status_name(code), self.began.elapsed());
        let seconds = time.as_secs_f64();
        self.span.in_scope(|| match code {
            Code::Ok | Code::Cancelled => debug!(status, seconds, "ended"),
            Code::Internal => warn!(status, seconds, detail, "failed"),
            _ => info!(status, seconds, detail, "failed"),
        });
        self.front.state.metrics.count_request(self.method, code, time);
        if let Some(activity) = &self.activity {
            activity.end_call();
            self.front.open_calls.send_if_modified(|count| {
                *count -= 1;
                *count == 0
            });
        }
    }
}

/// A name from a fixed list, since it labels metrics.
fn method(path: &str) -> &'static str {
    const METHODS: [&str; 7] =
        [QUERY, "UploadMesh", "UploadScene", "Hold", "Release", "GetStatus", "InjectFault"];
    match path.strip_prefix("/raycastd.v1.Raycaster/") {
        Some(name) => METHODS.into_iter().find(|&method| method == name).unwrap_or("Other"),
        None if matches!(path.strip_prefix("/grpc.health.v1.Health/"), Some("Check" | "Watch")) => {
            HEALTH
        }
        None => "Other",
    }
}

/// The caller's own id for the request if it is a plain one, or else a random one.
fn request_id(headers: &HeaderMap) -> String {
    let plain = |id: &&str| {
        (1..=64).contains(&id.len())
            && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let given = headers.get(REQUEST_ID_KEY).and_then(|id| id.to_str().ok()).filter(plain);
    given.map_or_else(|| format!("{:016x}", rand::random::<u64>()), String::from)
}

/// Reads `grpc-timeout`: up to eight digits and a unit.
fn grpc_timeout(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get("grpc-timeout")?.to_str().ok()?;
    let (digits, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(digits.parse().ok()?)
}
