//! A call in progress, which is counted and logged when it ends.

use std::sync::Arc;

use http::HeaderMap;
use tokio::time::Instant;
use tonic::{Code, Status};
use tracing::{Span, debug, info, warn};

use super::{activity::OpenCall, body::SharedCharge, gateway::Gateway};
use crate::metrics::status_name;

pub struct Call {
    pub gateway: Arc<Gateway>,
    pub method: &'static str,
    pub began: Instant,
    pub span: Span,
    pub deadline: Option<Instant>,
    /// Set if it keeps its connection open, and if it keeps a drain waiting.
    pub on_connection: Option<OpenCall>,
    pub on_daemon: Option<OpenCall>,
    /// The request's bytes, which the handler may keep until the response has ended.
    pub request_charge: Option<SharedCharge>,
    /// `None` if the caller goes before the status does.
    pub status: Option<(Code, String)>,
}

impl Call {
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
        self.gateway.state.metrics.count_request(self.method, code, time);
    }
}
