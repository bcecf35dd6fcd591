//! Ids, columns, chunks and reductions, as a client made from the `.proto` file sees them.

use prost::Message;
use raycastd_proto::{
    MISSING_GEOMETRY, Ray, TallyEntry,
    v1::{self, Field, QueryRequest, Question, query_request::Source, rays::Aim},
};
use raycastd_tests::daemon::Daemon;
use tonic::Code;
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest, server_reflection_response::MessageResponse,
};
use tonic_types::StatusExt;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn geometry_is_named_by_its_content() {
    let daemon = Daemon::start();
    let caller = Caller::on(channel(daemon.unix()).await);
    let terrace = Terrace::upload(&caller, 9, 1).await;

    let whole = terrace.message();
    let header = v1::UploadMeshRequest { header: whole.header.clone(), ..Default::default() };
    let faces = whole.faces.chunks(101).map(|part| (vec![], part.to_vec()));
    let vertices = whole.vertices.chunks(77).map(|part| (part.to_vec(), vec![]));
    let parts = faces.chain(vertices).map(|(vertices, faces)| v1::UploadMeshRequest {
        header: None,
        vertices: vertices.into(),
        faces: faces.into(),
    });
    let again = caller.upload([header].into_iter().chain(parts).collect()).await.unwrap();
    assert_eq!((&again.id, again.triangle_count), (&terrace.id, 81));
    assert_eq!(again.bounds_max.map(|corner| (corner.x, corner.y)), Some((9.0, 9.0)));
    assert_eq!(caller.usage().await.meshes, 1);

    // A refit is the mesh that a whole upload gives, and outlives its base.
    let mut bent = Terrace::new(9, 2);
    let mut refit = mesh(&bent.vertices(), &[]);
    refit.header.as_mut().unwrap().refit_of = terrace.id.clone();
    bent.id = caller.upload(vec![refit]).await.unwrap().id;
    caller.release(&terrace.id).await.unwrap();
    bent.verify(&caller, 81).await;
    assert_ne!(bent.id, terrace.id);
    assert_eq!(bent.id, Terrace::upload(&caller, 9, 2).await.id);

    let strangers: Vec<_> = (0..1000).map(|number| format!("{number:064x}")).collect();
    let strangers: Vec<_> = strangers.iter().map(String::as_str).collect();
    let missing = async |ids: &[&str]| {
        let status = refused(caller.hold(ids).await, Code::NotFound, "upload it again");
        let violations = status.get_details_precondition_failure().unwrap().violations;
        assert!(violations.iter().all(|violation| violation.r#type == MISSING_GEOMETRY));
        violations.into_iter().map(|violation| violation.subject).collect::<Vec<_>>()
    };
    assert_eq!(missing(&[strangers[0], &bent.id, &terrace.id]).await, [strangers[0], &terrace.id]);
    assert_eq!(missing(&strangers).await, strangers[..32]);
}

#[tokio::test(flavor = "multi_thread")]
async fn origins_are_folded_in_before_rounding() {
    let daemon = Daemon::start();
    let caller = Caller::new(&daemon).await;
    let mut terrace = Terrace::new(6, 3);
    let mut upload = terrace.message();
    upload.header.as_mut().unwrap().origin = Some(v1::Vector3 { x: 5e8 + 0.125, y: 4e9, z: 0.0 });
    let mesh_id = caller.upload(vec![upload]).await.unwrap().id;

    let mut transform = IDENTITY;
    transform[0][3] = 1e9 + 0.25;
    let mut upload = scene(&mesh_id, &[transform]);
    upload.header.as_mut().unwrap().origin = Some(v1::Vector3 { x: 1.5e9 + 0.375, y: 4e9, z: 0.0 });
    let scene = caller.upload_scene(upload).await.unwrap();
    assert_eq!(scene.bounds_min.map(|corner| (corner.x, corner.y)), Some((0.0, 0.0)));
    terrace.id = scene.id;
    terrace.verify(&caller, 36).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn chunks_are_ordered_and_fit_a_stock_client() {
    let daemon = Daemon::start();
    let caller = Caller::new(&daemon).await;
    let terrace = Terrace::upload(&caller, 10, 4).await;
    assert!(caller.query(terrace.query(0)).await.unwrap().0.is_empty());

    // Ray i takes origin (i / 3 - 5) mod 7, far beyond 32 bits, with one direction for all.
    let origins: Vec<_> = terrace.rays(7).iter().map(|ray| ray.origin).collect();
    let rays = v1::Rays {
        origins: Some(v1::Column { repeat: 3, first_element: 5, ..column(&origins) }),
        aim: Some(Aim::Directions(column(&[[0.0f32, 0.0, -1.0]]))),
        ..Default::default()
    };
    let (first_ray, count) = (1 << 40, 400_001);
    let query = QueryRequest {
        source: Some(Source::Rays(rays)),
        first_ray,
        question: Question::Rays.into(),
        fields: numbers(&[Field::Ray]),
        ..terrace.query(count)
    };
    let chunks = caller.query(query).await.unwrap();
    let mut next = first_ray;
    for chunk in &chunks.0 {
        assert!(chunk.first_ray == next && chunk.encoded_len() < 4 << 20);
        next += chunk.ray_count;
    }
    let rays: Vec<Ray> = chunks.field(Field::Ray);
    assert_eq!((next, rays.len() as u64), (first_ray + count, count));
    for (index, ray) in (first_ray..).zip(rays) {
        assert_eq!(ray.origin, origins[((index / 3 - 5) % 7) as usize], "ray {index}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn bits_sums_and_tallies_span_slices() {
    let daemon = Daemon::with_flags(&["--slice-rays", "64"]);
    let caller = Caller::new(&daemon).await;
    let terrace = Terrace::upload(&caller, 10, 5).await;
    let mut rays = terrace.rays(1050);
    let clear = |ray: usize| ray.is_multiple_of(3);
    (0..rays.len()).filter(|&ray| clear(ray)).for_each(|ray| rays[ray].t_max = 1.0);
    let ask = async |question: Question, field, sums| {
        let query = QueryRequest {
            source: Some(Source::Packed(column(&rays))),
            question: question.into(),
            fields: numbers(&[field]),
            sums,
            ..terrace.query(1050)
        };
        caller.query(query).await.unwrap()
    };

    let bits: Vec<u32> = ask(Question::Any, Field::Hit, None).await.field(Field::Hit);
    assert_eq!(bits.len(), 33);
    for ray in 0..33 * 32 {
        assert_eq!(bits[ray / 32] >> (ray % 32) & 1 == 1, ray < 1050 && !clear(ray), "ray {ray}");
    }

    // Groups both shorter and longer than a slice, and channels of very different sizes.
    for size in [7, 350] {
        let weight = |ray: usize| [(ray % size) as f32 - 2.5, 2f32.powi(-100), 2f32.powi(100)];
        let weights = bytes(&(0..size).map(weight).collect::<Vec<_>>());
        let sums = v1::Sums { group_size: size as u32, channels: 3, weights, cosine: false };
        let found: Vec<[f64; 3]> =
            ask(Question::Any, Field::Sums, Some(sums)).await.field(Field::Sums);
        let mut expected = vec![[0.0; 3]; 1050 / size];
        for (ray, channel) in
            (0..1050).filter(|&ray| clear(ray)).flat_map(|r| [(r, 0), (r, 1), (r, 2)])
        {
            expected[ray / size][channel] += f64::from(weight(ray)[channel]);
        }
        assert_eq!(found, expected);
    }

    let tally: Vec<TallyEntry> =
        ask(Question::Closest, Field::Tally, None).await.field(Field::Tally);
    let entry = |face: usize| {
        let rays = (face..1050).step_by(100).filter(|&ray| !clear(ray)).count() as u64;
        TallyEntry { instance: 0, primitive: face as u32, rays }
    };
    assert_eq!(tally, (0..100).map(entry).collect::<Vec<_>>());
}

#[tokio::test(flavor = "multi_thread")]
async fn one_rays_hits_span_chunks() {
    // So small a queue makes for pages of a few hundred hits.
    let daemon = Daemon::with_flags(&["--queue-memory", "1MiB"]);
    let caller = Caller::new(&daemon).await;
    const SHEETS: u32 = 1500;
    let sheet = |z: u32| [[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]].map(|[x, y]| [x, y, -(z as f32)]);
    let mut stack = Terrace::new(1, 0);
    let faces: Vec<_> = (0..SHEETS).map(|face| [3 * face, 3 * face + 1, 3 * face + 2]).collect();
    let vertices: Vec<_> = (0..SHEETS).flat_map(sheet).collect();
    stack.id = caller.upload(vec![mesh(&vertices, &faces)]).await.unwrap().id;

    let mut rays = stack.rays(3);
    rays[1].t_max = 1.0;
    let query = QueryRequest {
        source: Some(Source::Packed(column(&rays))),
        question: Question::All.into(),
        fields: numbers(&[Field::Primitive, Field::Point, Field::Normal]),
        ..stack.query(3)
    };
    let chunks = caller.query(query).await.unwrap();
    assert!(chunks.0.iter().any(|chunk| chunk.continues));
    let (mut counts, mut next) = ([0; 3], 0);
    for chunk in &chunks.0 {
        assert_eq!(chunk.first_ray, next);
        next += chunk.ray_count - u64::from(chunk.continues);
        let own: Vec<u32> = Chunks(vec![chunk.clone()]).field(Field::Count);
        (chunk.first_ray as usize..).zip(own).for_each(|(ray, count)| counts[ray] += count);
    }
    assert_eq!(counts, [SHEETS, 0, SHEETS]);
    let in_order: Vec<_> = (0..SHEETS).chain(0..SHEETS).collect();
    assert_eq!(chunks.field::<u32>(Field::Primitive), in_order);
}

#[tokio::test(flavor = "multi_thread")]
async fn reflection_describes_the_service() {
    let daemon = Daemon::start();
    let symbol = MessageRequest::FileContainingSymbol("raycastd.v1.Raycaster.Query".into());
    let request = ServerReflectionRequest { host: String::new(), message_request: Some(symbol) };
    let mut client = ServerReflectionClient::new(channel(daemon.tcp()).await);
    let replies = client.server_reflection_info(tokio_stream::once(request)).await.unwrap();
    let reply = replies.into_inner().message().await.unwrap().unwrap().message_response;
    let Some(MessageResponse::FileDescriptorResponse(files)) = reply else { panic!("{reply:?}") };
    assert!(String::from_utf8_lossy(&files.file_descriptor_proto[0]).contains("QueryRequest"));
}
