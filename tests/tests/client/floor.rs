//! A tiled floor, and rays at it whose answers are known exactly.

use raycastd_client::{Client, Geometry, Mesh, NO_ID, Ray, Rays, Record, Status};

const SIDE: u32 = 16;

/// Unit squares in the plane z = 0, from (0, 0) on, each cut into two faces.
pub fn shape() -> (Vec<[f32; 3]>, Vec<[u32; 3]>) {
    let grid = |side: u32| (0..side).flat_map(move |y| (0..side).map(move |x| (x, y)));
    let vertices = grid(SIDE + 1).map(|(x, y)| [x as f32, y as f32, 0.0]);
    let faces = grid(SIDE).flat_map(|(x, y)| {
        let [a, b] = [y, y + 1].map(|row| row * (SIDE + 1) + x);
        [[a, a + 1, b], [b + 1, b, a + 1]]
    });
    (vertices.collect(), faces.collect())
}

pub fn upload(client: &Client) -> Mesh {
    let (vertices, faces) = shape();
    client.mesh(&vertices, &faces).wait().unwrap()
}

pub fn connect(address: &str) -> Client {
    Client::connect(address).wait().unwrap()
}

pub fn status(client: &Client) -> Status {
    client.status().wait().unwrap()
}

/// The face that ray `number` hits. The pattern does not repeat with any chunk's length.
pub fn face(number: usize) -> Option<u32> {
    (number % 7 != 3).then_some((number % 509) as u32)
}

/// The height that ray `number` starts at.
pub fn height(number: usize) -> f32 {
    (1 + number % 11) as f32
}

pub fn ray(number: usize) -> Ray {
    let face_number = face(number).unwrap_or(0);
    let [x, y] = [face_number / 2 % SIDE, face_number / 2 / SIDE].map(|cell| cell as f32);
    let [dx, dy] = if face_number.is_multiple_of(2) { [0.5, 0.25] } else { [0.5, 0.75] };
    let direction = [0.0, 0.0, if face(number).is_some() { -1.0 } else { 1.0 }];
    Ray { origin: [x + dx, y + dy, height(number)], t_min: 0.0, direction, t_max: f32::INFINITY }
}

pub fn rays(count: usize) -> Vec<Ray> {
    (0..count).map(ray).collect()
}

/// Checks the records of rays `first` and on.
pub fn check(records: &[Record], first: usize) {
    for (number, record) in (first..).zip(records) {
        let (uv, instance, primitive) = match face(number) {
            Some(face) => ([0.5, 0.25], 0, face),
            None => ([0.0; 2], NO_ID, NO_ID),
        };
        assert_eq!((record.instance, record.primitive), (instance, primitive), "ray {number}");
        assert!((0..2).all(|i| (record.uv[i] - uv[i]).abs() < 1e-6), "ray {number}: {record:?}");
    }
}

/// Casts `count` rays from ordinary memory, and checks them.
pub fn cast(geometry: &Geometry, count: usize) {
    let mut records = bytemuck::zeroed_vec(count);
    geometry.closest_into(&Rays::packed(rays(count)), &mut records).wait().unwrap();
    check(&records, 0);
}

pub fn assert_near(got: f64, wanted: f64) {
    assert!(
        got == wanted || (got - wanted).abs() <= 1e-5 * wanted.abs().max(1.0),
        "{got} is not {wanted}"
    );
}
