//! Seeded damage: a reader gives a usable result or an error that names the file, and never panics.

use std::path::Path;

use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use raycastd_mesh::Error;

use crate::samples;

const WORDS: [&str; 14] = [
    "0",
    "1",
    "2",
    "7",
    "-1",
    "4294967295",
    "4294967296",
    "18446744073709551615",
    "-9223372036854775808",
    "1e308",
    "nan",
    "0.5",
    "\\\n",
    "",
];

fn mutate(bytes: &mut Vec<u8>, rng: &mut StdRng) {
    let at = rng.random_range(0..bytes.len());
    let end = (at + rng.random_range(1..30)).min(bytes.len());
    match rng.random_range(0..10) {
        0 => bytes.truncate(at + 1),
        1 => drop(bytes.drain(at + 1..end)),
        2 => drop(bytes.splice(at..at, bytes[at..end].to_vec())),
        3 => bytes[at] = rng.random(),
        4 => bytes[at..end.min(at + 4)].fill(*[0, 0x7f, 0xff].choose(rng).unwrap()),
        // Changing a number leaves the syntax whole, so it reaches the deeper checks.
        _ => {
            let first = at + bytes[at..].iter().take_while(|byte| !byte.is_ascii_digit()).count();
            let length = bytes[first..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            bytes.splice(first..first + length, WORDS.choose(rng).unwrap().bytes());
            bytes.push(b'\n');
        }
    }
}

fn survives(name: &str, sample: impl AsRef<[u8]>, read: fn(&Path) -> Result<(), Error>) {
    survives_in(name, sample, <[u8]>::to_vec, read);
}

/// Damages what a container holds, which the container's own checks would hide.
fn survives_in(
    name: &str,
    sample: impl AsRef<[u8]>,
    pack: impl Fn(&[u8]) -> Vec<u8>,
    read: fn(&Path) -> Result<(), Error>,
) {
    let full = std::env::var_os("RAYCASTD_TEST_FULL").is_some_and(|value| value == "1");
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    let (mut accepted, mut refused) = (0, 0);
    for seed in 0..if full { 100_000 } else { 3_000 } {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut bytes = sample.as_ref().to_vec();
        (0..rng.random_range(1..4)).for_each(|_| mutate(&mut bytes, &mut rng));
        std::fs::write(&path, pack(&bytes)).unwrap();
        match std::panic::catch_unwind(|| read(&path)) {
            Ok(Ok(())) => accepted += 1,
            Ok(Err(error)) => {
                assert!(error.to_string().contains(name), "{error}");
                refused += 1;
            }
            Err(_) => panic!("{name} with seed {seed}"),
        }
    }
    assert!(accepted > 0 && refused > 0, "{name}: {accepted} accepted and {refused} refused");
}

fn model(path: &Path) -> Result<(), Error> {
    let model = raycastd_mesh::read_model(path)?;
    for mesh in &model.meshes {
        assert_eq!([mesh.polygons.len(), mesh.materials.len()], [mesh.faces.len(); 2]);
        assert!(mesh.materials.iter().all(|&one| (one as usize) < model.material_names.len()));
    }
    assert_eq!(model.summary().triangles, model.flatten()?.faces.len() as u64);
    Ok(())
}

#[test]
fn obj() {
    survives("a.obj", samples::OBJ, model);
    for (extension, _, bytes) in samples::COMPRESSED_OBJ {
        survives(&format!("a.obj.{extension}"), bytes, model);
    }
}

#[test]
fn ply() {
    survives("ascii.ply", samples::PLY, model);
    survives("binary.ply", samples::binary_ply(true), model);
    for strips in samples::ply_strips(&[0, 1, 2, 3, -1, 2, 3, 4, 5]) {
        survives("strips.ply", strips, model);
    }
}

#[test]
fn off() {
    survives("a.off", samples::OFF, model);
}

#[test]
fn stl() {
    survives("ascii.stl", samples::STL, model);
    survives("binary.stl", samples::binary_stl(), model);
}

#[test]
fn gltf() {
    survives("a.gltf", samples::GLTF, model);
    survives("a.glb", samples::glb(), model);
    survives("posed.gltf", samples::TENTS, model);
}

#[test]
fn compressed_gltf() {
    for (name, glb) in [("draco.glb", samples::DRACO), ("meshopt.glb", samples::MESHOPT)] {
        let (document, buffer) = samples::split_glb(glb);
        survives(name, glb, model);
        survives_in(name, &buffer, |buffer| samples::join_glb(&document, buffer), model);
    }
}

#[test]
fn threemf() {
    survives("a.3mf", samples::THREE_MF, model);
    survives_in("a.3mf", samples::model_part(), |part| samples::three_mf(part, &[]), model);
}

#[test]
fn tables() {
    let rays = |path: &Path| raycastd_mesh::read_rays(path).map(drop);
    survives("a.csv", samples::CSV, rays);
    survives("a.npy", samples::npy("<f4", true, "(2, 2, 6)", 0..96), rays);
}
