//! A call made of HTTP/2 frames, which can stop in the middle of a message.

use bytes::Bytes;
use h2::{SendStream, client::ResponseFuture};
use raycastd_tests::daemon::{Daemon, PATIENCE};
use tokio::{net::TcpStream, time::timeout};
use tonic::{Status, codegen::http::Request};

pub struct BareCall {
    body: SendStream<Bytes>,
    response: ResponseFuture,
}

impl BareCall {
    pub async fn open(daemon: &Daemon, method: &str, headers: &[(&str, &str)]) -> Self {
        let stream = TcpStream::connect(daemon.tcp()).await.unwrap();
        let (mut client, connection) = h2::client::handshake(stream).await.unwrap();
        tokio::spawn(connection);
        let uri = format!("http://{}/raycastd.v1.Raycaster/{method}", daemon.tcp());
        let request = Request::post(uri).header("content-type", "application/grpc");
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let (response, body) = client.send_request(request.body(()).unwrap(), false).unwrap();
        Self { body, response }
    }

    /// Announces a message of `length` bytes, and sends `bytes` of it.
    pub fn send(&mut self, length: u32, bytes: &[u8], last: bool) {
        self.body
            .send_data([&[0][..], &length.to_be_bytes(), bytes].concat().into(), last)
            .unwrap();
    }

    pub fn end_with(&mut self, trailers: &[(&str, &str)]) {
        let parse = |&(name, value): &(&str, &str)| (name.parse().unwrap(), value.parse().unwrap());
        self.body.send_trailers(trailers.iter().map(parse).collect()).unwrap();
    }

    /// The refusal that comes in place of a response.
    pub async fn status(self) -> Result<(), Status> {
        let response = timeout(PATIENCE, self.response).await.unwrap().unwrap();
        Status::from_header_map(response.headers()).map_or(Ok(()), Err)
    }
}
