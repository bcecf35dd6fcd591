//! A bad request is refused by field and element, and never reaches the GPU.

use std::fmt::Debug;

use raycastd_proto::{
    Instance,
    v1::{self, Field, QueryRequest, Question, query_request::Source, rays::Aim},
};
use raycastd_tests::daemon::Daemon;
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::support::*;

/// The field that a refusal has to name, and the change that earns it.
type Case<'a, T> = (&'a str, &'a dyn Fn(&mut T));

#[track_caller]
fn assert_names<T: Debug>(result: Result<T, Status>, field: &str) {
    let status = refused(result, Code::InvalidArgument, field);
    assert_eq!(status.get_details_bad_request().unwrap().field_violations[0].field, field);
}

/// Runs `bad` against a daemon that has one mesh, and checks that it left no trace.
async fn refusals(bad: impl AsyncFnOnce(&Caller, &Terrace)) {
    let daemon = Daemon::with_flags(&["--metrics", "127.0.0.1:0"]);
    let caller = Caller::new(&daemon).await;
    let terrace = Terrace::upload(&caller, 2, 0).await;
    let (rounds, usage) = (metric(&daemon, "raycastd_rounds_total").await, caller.usage().await);
    bad(&caller, &terrace).await;
    assert_eq!(metric(&daemon, "raycastd_rounds_total").await, rounds);
    let after = caller.usage().await;
    assert_eq!((after.host_bytes, after.queued_bytes), (usage.host_bytes, 0));
    terrace.verify(&caller, 4).await;
}

fn header(upload: &mut v1::UploadMeshRequest) -> &mut v1::MeshHeader {
    upload.header.as_mut().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn bad_geometry() {
    refusals(async |caller, terrace| {
        let far = Some(v1::Vector3 { x: f64::INFINITY, y: 0.0, z: 0.0 });
        let (mut vertices, mut faces) = (terrace.vertices(), terrace.faces());
        (vertices[7][1], faces[2][2]) = (f32::NAN, 12);
        let refit = |upload: &mut v1::UploadMeshRequest, count| {
            *upload = mesh(&terrace.vertices()[..count], &[]);
            header(upload).refit_of = terrace.id.clone();
        };
        let cases: [Case<v1::UploadMeshRequest>; _] = [
            ("header", &|upload| upload.header = None),
            ("header.vertex_count", &|upload| header(upload).vertex_count = u64::MAX),
            ("header.face_count", &|upload| header(upload).face_count = 1 << 40),
            ("header.preset", &|upload| header(upload).preset = 9),
            ("header.origin", &|upload| header(upload).origin = far),
            ("header.face_count", &|upload| header(upload).refit_of = terrace.id.clone()),
            ("header.vertex_count", &|upload| refit(upload, 11)),
            ("vertices", &|upload| upload.vertices.truncate(70)),
            ("faces", &|upload| header(upload).face_count = 3),
            ("vertices[7]", &|upload| upload.vertices = bytes(&vertices)),
            ("faces[2]", &|upload| upload.faces = bytes(&faces)),
        ];
        for (field, spoil) in cases {
            let mut upload = terrace.message();
            spoil(&mut upload);
            assert_names(caller.upload(vec![upload]).await, field);
        }
        assert_names(caller.upload(vec![]).await, "header");
        assert_names(caller.upload(vec![terrace.message(); 2]).await, "header");

        let second = |transform, mesh| {
            let good = Instance { transform: IDENTITY, mesh: 0, mask: 1 };
            bytes(&[good, Instance { transform, mesh, ..good }])
        };
        let flat = [IDENTITY[0], IDENTITY[1], IDENTITY[0]];
        let lost = [IDENTITY[0], IDENTITY[1], [0.0, 0.0, 1.0, f64::NAN]];
        let cases: [Case<v1::UploadSceneRequest>; _] = [
            ("header", &|upload| upload.header = None),
            ("header.instance_count", &|upload| {
                upload.header.as_mut().unwrap().instance_count = !0
            }),
            ("instances", &|upload| upload.instances.truncate(200)),
            ("instances[1]", &|upload| upload.instances = second(IDENTITY, 1)),
            ("instances[1]", &|upload| upload.instances = second(flat, 0)),
            ("instances[1]", &|upload| upload.instances = second(lost, 0)),
        ];
        for (field, spoil) in cases {
            let mut upload = scene(&terrace.id, &[IDENTITY; 2]);
            spoil(&mut upload);
            assert_names(caller.upload_scene(upload).await, field);
        }
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn bad_queries() {
    refusals(async |caller, terrace| {
        let vector = || column(&[[0.0f32, 0.0, 1.0]]);
        let rays = v1::Rays {
            origins: Some(vector()),
            aim: Some(Aim::Targets(vector())),
            ..Default::default()
        };
        let with = |query: &mut QueryRequest, rays| query.source = Some(Source::Rays(rays));
        let camera = v1::Pinhole { width: 2, height: 2, fx: 1.0, fy: 1.0, cx: 0.0, cy: 0.0 };
        let lidar = v1::Lidar { elevations: vec![0.0], azimuths: vec![0.0, f64::NAN] };
        let sum = |query: &mut QueryRequest, group_size, channels, weights: &[f32], cosine| {
            (query.question, query.fields) = (Question::Any.into(), numbers(&[Field::Sums]));
            query.sums = Some(v1::Sums { group_size, channels, weights: bytes(weights), cosine });
        };
        let cases: [Case<QueryRequest>; _] = [
            ("geometry_id", &|q| q.geometry_id.clear()),
            ("source", &|q| q.source = None),
            ("packed", &|q| q.source = Some(Source::Packed(column(&[0u8; 33])))),
            ("packed", &|q| q.source = Some(Source::Packed(column::<u8>(&[])))),
            ("rays.origins", &|q| with(q, v1::Rays { origins: None, ..rays.clone() })),
            ("rays.aim", &|q| with(q, v1::Rays { aim: None, ..rays.clone() })),
            ("rays.margin", &|q| with(q, v1::Rays { margin: Some(f32::NAN), ..rays.clone() })),
            ("pinhole.fx", &|q| {
                q.source = Some(Source::Pinhole(v1::Pinhole { fx: 0.0, ..camera }))
            }),
            ("ray_count", &|q| {
                q.source = Some(Source::Pinhole(v1::Pinhole { width: 0, ..camera }))
            }),
            ("pinhole.height", &|q| {
                q.source = Some(Source::Pinhole(v1::Pinhole { height: !0, ..camera }))
            }),
            ("lidar.azimuths[1]", &|q| q.source = Some(Source::Lidar(lidar.clone()))),
            ("hemispheres.samples", &|q| q.source = Some(Source::Hemispheres(Default::default()))),
            ("ray_count", &|q| q.ray_count = Some(u64::MAX)),
            ("ray_count", &|q| q.first_ray = u64::MAX),
            ("question", &|q| q.question = 99),
            ("question", &|q| q.question = Question::ClosestPoint.into()),
            ("question", &|q| q.source = Some(Source::Points(vector()))),
            ("cull", &|q| q.cull = -1),
            ("inside_rule", &|q| q.inside_rule = 1),
            ("poses", &|q| q.poses = Some(vector())),
            ("t_max", &|q| q.t_max = Some(column(&[1.0f32]))),
            ("masks", &|q| q.masks = Some(column(&[0u8; 3]))),
            ("ignore", &|q| q.ignore = Some(column(&[0u32]))),
            ("fields", &|q| q.fields.clear()),
            ("fields[2]", &|q| q.fields.push(77)),
            ("fields[2]", &|q| q.fields.push(Field::T.into())),
            ("fields[2]", &|q| q.fields.push(Field::Count.into())),
            ("fields", &|q| q.fields.push(Field::Tally.into())),
            ("sums", &|q| q.sums = Some(Default::default())),
            ("sums.group_size", &|q| sum(q, 0, 1, &[], false)),
            ("sums.group_size", &|q| sum(q, 3, 1, &[], false)),
            ("sums.channels", &|q| sum(q, 2, u32::MAX, &[], false)),
            ("sums.weights", &|q| sum(q, 2, 1, &[1.0], false)),
            ("sums.weights[1]", &|q| sum(q, 2, 1, &[1.0, f32::INFINITY], false)),
            ("sums.cosine", &|q| sum(q, 2, 1, &[], true)),
            ("shared_outputs[0]", &|q| q.shared_outputs.push(Default::default())),
        ];
        for (field, spoil) in cases {
            let mut query = terrace.query(4);
            spoil(&mut query);
            assert_names(caller.query(query).await, field);
        }
        let nameless = Caller { id: "x".repeat(200), ..caller.clone() };
        assert_names(nameless.try_status().await, "raycastd-client");
    })
    .await;
}
