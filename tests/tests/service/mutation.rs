//! Seeded random and mutated requests never panic the daemon or restart its worker.

use std::collections::BTreeMap;

use prost::Message;
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use raycastd_proto::v1::{self, Field, QueryRequest, Question, query_request::Source, rays::Aim};
use raycastd_tests::daemon::Daemon;
use tonic::{Code, Status};

use crate::support::*;

const FLOATS: [f32; 12] =
    [0.0, -0.0, 0.25, 1.0, -1.0, 3.5, 64.0, 1e-42, 3e38, -3e38, f32::INFINITY, f32::NAN];
const COUNTS: [u64; 10] = [0, 1, 2, 3, 31, 33, 96, 1 << 32, 1 << 52, u64::MAX];

struct Maker(StdRng);

impl Maker {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.0).unwrap().clone()
    }

    fn sometimes<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.0.random_bool(0.15).then(|| make(self))
    }

    fn count(&mut self) -> u64 {
        self.sometimes(|maker| maker.pick(&COUNTS)).unwrap_or(0)
    }

    fn floats(&mut self, count: usize) -> Vec<f32> {
        let one = |maker: &mut Self| {
            maker.sometimes(|m| m.pick(&FLOATS)).unwrap_or(maker.0.random_range(-1.0..4.0))
        };
        (0..count).map(|_| one(self)).collect()
    }

    fn column(&mut self, width: usize) -> v1::Column {
        let length = self.pick(&[1, 1, 2, 6, 48]);
        let data = column(&self.floats(width * length));
        v1::Column { repeat: self.count(), first_element: self.count(), ..data }
    }

    fn source(&mut self) -> Source {
        let [width, height] = [(); 2].map(|()| self.pick(&[0, 1, 6, 6, 1 << 24, u32::MAX]));
        let numbers: Vec<f64> = self.floats(4).into_iter().map(f64::from).collect();
        let [a, b, cx, cy] = numbers[..].try_into().unwrap();
        let (first, second) = (Some(self.column(3)), self.column(3));
        let offset = self.sometimes(|maker| maker.pick(&FLOATS));
        match self.0.random_range(0..7) {
            0 => Source::Packed(self.column(8)),
            1 => Source::Pinhole(v1::Pinhole { width, height, fx: a, fy: b, cx, cy }),
            2 => Source::Orthographic(v1::Orthographic {
                width,
                height,
                window_width: a,
                window_height: b,
            }),
            3 => Source::Lidar(v1::Lidar { elevations: vec![a, b, cx], azimuths: numbers }),
            4 => Source::Hemispheres(v1::Hemispheres {
                points: first,
                normals: Some(second),
                samples: width,
                seed: height,
                offset,
            }),
            _ => Source::Rays(v1::Rays {
                origins: first,
                aim: Some(self.pick(&[Aim::Directions(second.clone()), Aim::Targets(second)])),
                normals: self.sometimes(|maker| maker.column(3)),
                offset,
                margin: self.sometimes(|maker| maker.pick(&FLOATS)),
            }),
        }
    }

    fn query(&mut self, geometry_id: String) -> QueryRequest {
        use {Field as F, Question as Q};
        let (question, fields) = self.pick::<(_, &[_])>(&[
            (Q::Closest, &[F::Record]),
            (Q::Closest, &[F::T, F::Normal, F::Point, F::Hit]),
            (Q::Closest, &[F::Tally]),
            (Q::Any, &[F::Hit, F::Instance]),
            (Q::Any, &[F::Sums]),
            (Q::Count, &[F::Count]),
            (Q::All, &[F::T, F::Uv]),
            (Q::Rays, &[F::Ray]),
            (Q::ClosestPoint, &[F::Point, F::Primitive]),
            (Q::Contains, &[F::Hit]),
            (Q::SignedDistance, &[F::T]),
        ]);
        let points = matches!(question, Q::ClosestPoint | Q::Contains | Q::SignedDistance);
        let (group_size, channels) = (self.pick(&[1, 2, 3]), self.pick(&[1, 2, 256]));
        let weights =
            bytes(&self.floats((group_size * channels) as usize * usize::from(channels < 3)));
        let sums = v1::Sums { group_size, channels, weights, cosine: self.0.random_bool(0.3) };
        QueryRequest {
            geometry_id,
            source: Some(if points { Source::Points(self.column(3)) } else { self.source() }),
            poses: self.sometimes(|maker| maker.column(12)),
            t_min: self.sometimes(|maker| maker.column(1)),
            t_max: self.sometimes(|maker| maker.column(1)),
            masks: self.sometimes(|maker| maker.column(1)),
            ignore: self.sometimes(|maker| maker.column(2)),
            first_ray: self.count(),
            ray_count: self.sometimes(|maker| maker.pick(&COUNTS)),
            cull: self.sometimes(|maker| maker.0.random_range(1..4)).unwrap_or(0),
            question: question.into(),
            fields: numbers(fields),
            sums: (fields == [F::Sums]).then_some(sums),
            ..Default::default()
        }
    }

    /// Half the time, changes a few bytes of the encoded message.
    fn mutate<T: Message + Default>(&mut self, message: T) -> T {
        let mut encoded = message.encode_to_vec();
        for _ in 0..self.pick(&[0, 0, 1, 3]) {
            let at = self.0.random_range(0..encoded.len());
            encoded[at] = self.pick(&[0, 0x7f, 0xff, encoded[at] ^ 1, encoded[at] ^ 0x40]);
        }
        T::decode(&encoded[..]).unwrap_or(message)
    }
}

/// Reads the start of an answer, which may have no end in sight.
async fn sample(caller: &Caller, query: QueryRequest) -> Result<(), Status> {
    let mut stream = caller.start(query).await?;
    for _ in 0..2 {
        stream.message().await?;
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn no_request_harms_the_daemon() {
    let daemon = Daemon::with_flags(&["--poison", "--slice-rays", "256", "--host-memory", "64MiB"]);
    let (caller, worker) = (Caller::new(&daemon).await, daemon.worker_pid());
    let terrace = Terrace::upload(&caller, 3, 0).await;
    let mut maker = Maker(StdRng::seed_from_u64(7));
    let mut ids = vec![terrace.id.clone()];
    let mut codes = BTreeMap::new();
    for round in 0..scaled(400, 20_000) {
        let id = maker.pick(&ids);
        let result = match round % 10 {
            0 => {
                let vertices =
                    maker.floats(9).into_iter().map(|v| if v.is_finite() { v } else { 0.0 });
                let vertices: Vec<_> = terrace
                    .vertices()
                    .into_iter()
                    .zip(vertices.cycle())
                    .map(|([x, y, _], z)| [x, y, z])
                    .collect();
                let upload = maker.mutate(mesh(&vertices, &terrace.faces()));
                caller.upload(vec![upload]).await.map(|geometry| ids.push(geometry.id))
            }
            1 => {
                let moved = [(); 3].map(|()| [(); 4].map(|()| maker.floats(1)[0].into()));
                let upload = maker.mutate(scene(&id, &[IDENTITY, moved]));
                caller.upload_scene(upload).await.map(|geometry| ids.push(geometry.id))
            }
            _ => {
                let query = maker.query(id);
                sample(&caller, maker.mutate(query)).await
            }
        };
        let code = result.as_ref().map_or_else(Status::code, |()| Code::Ok);
        let expected = [Code::Ok, Code::InvalidArgument, Code::NotFound, Code::ResourceExhausted];
        assert!(expected.contains(&code), "round {round}: {result:?}");
        // A refusal without a field's name is the backend's: the daemon's checks had a gap.
        assert!(
            !result.as_ref().is_err_and(|s| s.message().starts_with("request:")),
            "round {round}: {result:?}"
        );
        *codes.entry(code as i32).or_insert(0) += 1;
    }
    assert!(codes[&(Code::Ok as i32)] > 60 && codes[&(Code::InvalidArgument as i32)] > 60);
    assert_eq!((daemon.worker_pid(), caller.recoveries().await), (worker, 0));
    terrace.verify(&caller, 9).await;
}
