//! Casts rays at a pyramid, and prints its shadow on the ground around it.
//!
//! `cargo run --release --example shadow [ADDRESS]`. Without an address it starts a private
//! daemon, for which `raycastd` must be on the `PATH`.

use raycastd_client::{Client, Error, Field, Rays};

const COLUMNS: usize = 60;
const ROWS: usize = 20;

fn main() -> Result<(), Error> {
    let client = match std::env::args().nth(1) {
        Some(address) => Client::connect(&address).wait()?,
        None => Client::local().wait()?,
    };
    let vertices =
        [[-1.0, -1.0, 0.0], [1.0, -1.0, 0.0], [1.0, 1.0, 0.0], [-1.0, 1.0, 0.0], [0.0, 0.0, 2.0]];
    let pyramid = client.mesh(&vertices, &[[0, 1, 4], [1, 2, 4], [2, 3, 4], [3, 0, 4]]).wait()?;

    let down = Rays::new([0.5, 0.0, 5.0], [0.0, 0.0, -1.0]);
    let hits = pyramid.closest(&down, &[Field::T, Field::Primitive]).wait()?;
    println!("straight down: face {} at t = {}", hits.primitive[0], hits.t[0]);

    // Many origins share one direction, which travels once.
    let ground: Vec<[f64; 3]> = (0..ROWS * COLUMNS)
        .map(|cell| {
            [(cell % COLUMNS) as f64 * 0.1 - 1.45, (cell / COLUMNS) as f64 * 0.2 - 1.9, 0.0]
        })
        .collect();
    let shadowed = pyramid.occluded(&Rays::new(&ground, [-2.0, -0.7, 1.0])).wait()?;
    for row in shadowed.chunks(COLUMNS) {
        println!("{}", row.iter().map(|&dark| if dark { '#' } else { '.' }).collect::<String>());
    }
    pyramid.close().wait()
}
