//! Metrics and probes over plain HTTP.

use std::{convert::Infallible, future::ready, sync::Arc};

use http::{Request, Response, StatusCode, header::CONTENT_TYPE};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpListener, sync::Semaphore, time::timeout};

use super::gateway::{HANDSHAKE_TIME, admit};
use crate::state::State;

const MAX_CONNECTIONS: usize = 256;
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Answers one request on each connection.
pub async fn accept(state: Arc<State>, listener: TcpListener) {
    let limit = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let ((stream, _), permit) = admit(&state, &limit, || listener.accept()).await;
        let state = state.clone();
        tokio::spawn(async move {
            let service =
                service_fn(|request| ready(Ok::<_, Infallible>(answer(&state, &request))));
            let connection = http1::Builder::new()
                .keep_alive(false)
                .serve_connection(TokioIo::new(stream), service);
            let _ = timeout(HANDSHAKE_TIME, connection).await;
            drop(permit);
        });
    }
}

fn answer(state: &State, request: &Request<Incoming>) -> Response<String> {
    let health = *state.health.borrow();
    let status = match request.uri().path() {
        "/livez" if health.is_live() => StatusCode::OK,
        "/readyz" if health.is_ready() => StatusCode::OK,
        "/livez" | "/readyz" => StatusCode::SERVICE_UNAVAILABLE,
        _ if state.token.check_headers(request.headers()).is_err() => StatusCode::UNAUTHORIZED,
        "/metrics" => {
            let page = state.metrics.page(&state.status()).ok();
            let builder = Response::builder().header(CONTENT_TYPE, OPEN_METRICS);
            match page.and_then(|page| builder.body(page).ok()) {
                Some(response) => return response,
                None => StatusCode::INTERNAL_SERVER_ERROR,
            }
        }
        _ => StatusCode::NOT_FOUND,
    };
    let mut response = Response::new(format!("{status}\n"));
    *response.status_mut() = status;
    response
}
