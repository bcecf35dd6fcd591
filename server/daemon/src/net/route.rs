//! What every call passes through on its way to a handler: authentication, admission and its
//! deadline.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use raycastd_proto::{CLIENT_KEY, DRAINING_KEY, ROUTE_KEY};
use tokio::time::{Instant, timeout, timeout_at};
use tonic::{Status, body::Body};
use tower::ServiceExt;
use tracing::{Instrument, info_span};

use super::{
    activity::Activity,
    answer::{Answer, WatchedResponse},
    body::{Admitted, FREE_BYTES, SharedBody, discard},
    call::Call,
    gateway::{Gateway, HANDSHAKE_TIME},
    query,
};
use crate::error::Error;

const REQUEST_ID_KEY: &str = "x-request-id";
const FORWARDED_KEY: &str = "x-forwarded-for";
const HEALTH: &str = "Health";
const QUERY: &str = "Query";

pub async fn handle(
    gateway: Arc<Gateway>,
    activity: Arc<Activity>,
    request: Request<Incoming>,
) -> Response<WatchedResponse> {
    let (method, headers, began) =
        (method(request.uri().path()), request.headers(), Instant::now());
    let id = request_id(headers);
    let mut call = Call {
        span: info_span!("call", request_id = id, method),
        deadline: grpc_timeout(headers).and_then(|time| began.checked_add(time)),
        gateway,
        method,
        began,
        on_connection: None,
        on_daemon: None,
        request_charge: None,
        status: None,
    };
    let (is_grpc, is_proxied) = (is_grpc(headers), headers.contains_key(FORWARDED_KEY));
    let request = request.map(|body| Arc::new(Mutex::new(body)));
    let unread = is_proxied.then(|| request.body().clone());
    let (span, deadline) = (call.span.clone(), call.deadline);
    let answer = async {
        if !is_grpc {
            return Err(Error::invalid("content-type", "expected application/grpc"));
        }
        route(&mut call, activity, request).instrument(span).await
    };
    let answer = match deadline {
        Some(deadline) => timeout_at(deadline, answer).await.unwrap_or(Err(Error::Deadline)),
        None => answer.await,
    };
    let mut response = answer.unwrap_or_else(|error| Status::from(error).into_http());
    call.note_status(response.headers());
    if !is_grpc {
        *response.status_mut() = StatusCode::UNSUPPORTED_MEDIA_TYPE;
    }
    // HAProxy cancels a call whose answer ends before its request does, which hides the status.
    if let Some(unread) = unread.filter(|_| call.status.is_some()) {
        call.request_charge = None;
        let limit = if call.on_daemon.is_some() { Duration::MAX } else { HANDSHAKE_TIME };
        let _ = timeout(limit, discard(&unread)).await;
    }
    if call.gateway.draining.is_cancelled() {
        response.headers_mut().insert(DRAINING_KEY, HeaderValue::from_static("1"));
    }
    if let Ok(id) = HeaderValue::try_from(id) {
        response.headers_mut().insert(REQUEST_ID_KEY, id);
    }
    let idle_timeout = call.gateway.state.config.limits.idle_timeout;
    response.map(|body| WatchedResponse::new(call, body, idle_timeout))
}

async fn route(
    call: &mut Call,
    activity: Arc<Activity>,
    mut request: Request<SharedBody>,
) -> Result<Response<Answer>, Error> {
    let state = &call.gateway.state;
    let admitted = |body, largest, charge| Admitted::new(state.clone(), body, largest, charge);
    let request = if call.method == HEALTH {
        if request.uri().path().ends_with("/Watch") {
            call.on_connection = Some(activity.calls.begin());
        }
        // Health requests come from anyone, so no more than a few bytes of one are kept.
        *request.uri_mut() = request.uri().path().parse().unwrap_or_default();
        *request.headers_mut() = HeaderMap::new();
        request.map(|body| admitted(body, FREE_BYTES, None))
    } else {
        state.token.check_headers(request.headers())?;
        let id = request.headers().get(CLIENT_KEY).map_or(&[][..], HeaderValue::as_bytes);
        let client = state.clients.get(id, CLIENT_KEY)?;
        call.request_charge = Some(Arc::new(client.queue.charge(0)?.into()));
        activity.note_client(&client, request.headers().contains_key(ROUTE_KEY));
        call.on_connection = Some(activity.calls.begin());
        call.on_daemon = Some(call.gateway.open_calls.begin());
        let (largest, charge) = (state.limits.request_bytes, call.request_charge.clone());
        let mut request = request.map(|body| admitted(body, largest, charge));
        if call.method == QUERY {
            let response = query::answer(&call.gateway, client, request).await;
            return Ok(response.unwrap_or_else(Status::into_http));
        }
        request.extensions_mut().insert(client);
        request
    };
    let Ok(response) = call.gateway.routes.clone().oneshot(request.map(Body::new)).await;
    Ok(response.map(|body| Answer::new(body.map_frame(|frame| frame.map_data(Into::into)))))
}

fn is_grpc(headers: &HeaderMap) -> bool {
    let kind = headers.get(CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    matches!(kind.strip_prefix(b"application/grpc"), Some([] | [b'+' | b';', ..]))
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
