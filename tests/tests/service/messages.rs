//! How messages are framed and decoded, whoever sends them.

use prost::Message;
use raycastd_proto::v1::{self, QueryRequest, query_request::Source};
use raycastd_tests::daemon::Daemon;
use tonic::Code;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_stock_clients_request_may_take_several_frames() {
    let daemon = Daemon::start();
    let caller = Caller::new(&daemon).await;
    let terrace = Terrace::upload(&caller, 7, 0).await;
    // The rays that are asked for lie on both sides of the end of a frame of 2 MiB.
    let (first_ray, count) = (131_000, 200);
    let query = QueryRequest {
        source: Some(Source::Packed(column(&terrace.rays(140_000)))),
        first_ray,
        ..terrace.query(count)
    };
    let chunks = caller.query(query).await.unwrap().0;
    let end = chunks.into_iter().fold(first_ray, |next, chunk| terrace.check_chunk(chunk, next));
    assert_eq!(end, first_ray + count);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_is_one_whole_plain_message() {
    let daemon = Daemon::start();
    let caller = Caller::new(&daemon).await;
    let query = Terrace::upload(&caller, 2, 0).await.query(4).encode_to_vec();
    let (whole, length) = (&query[..], query.len() as u32);
    let send = async |encoding, messages: &[(u32, &[u8])]| {
        let mut call = BareCall::open(&daemon, "Query", &[("grpc-encoding", encoding)]).await;
        for (number, &(length, bytes)) in (1..).zip(messages) {
            call.send(length, bytes, number == messages.len());
        }
        call.status().await
    };
    send("identity", &[(length, whole)]).await.unwrap();
    refused(send("gzip", &[]).await, Code::Unimplemented, "compressed");
    refused(send("identity", &[(length, whole); 2]).await, Code::Internal, "one request");
    refused(send("identity", &[(length, &whole[..9])]).await, Code::Internal, "EOF");
    refused(send("identity", &[(9, &whole[..9])]).await, Code::Internal, "Protobuf");

    // A caller has no say in the status.
    let mut call = BareCall::open(&daemon, "Query", &[]).await;
    call.send(length, &whole[..9], false);
    call.end_with(&[("grpc-status", "5"), ("grpc-status-details-bin", "!")]);
    refused(call.status().await, Code::Internal, "EOF");
}

#[tokio::test(flavor = "multi_thread")]
async fn lists_that_would_swell_in_memory_are_refused() {
    const COUNT: usize = 100_000;
    let daemon = Daemon::start();
    let caller = Caller::new(&daemon).await;
    let swollen = |result| refused(result, Code::InvalidArgument, "entries");
    swollen(caller.hold(&vec![""; COUNT]).await);
    let mesh_ids = vec![String::new(); COUNT];
    swollen(
        caller.upload_scene(v1::UploadSceneRequest { mesh_ids, ..scene("", &[]) }).await.map(drop),
    );
    let shared_outputs = vec![v1::SharedOutput::default(); COUNT];
    swollen(caller.query(QueryRequest { shared_outputs, ..Default::default() }).await.map(drop));

    // Real ids are long enough, however many there are.
    let terrace = Terrace::upload(&caller, 2, 0).await;
    caller.hold(&vec![terrace.id.as_str(); COUNT]).await.unwrap();
}
