//! What `raycast render` measures: depths, labels and occlusion.

use raycastd_tests::daemon::Daemon;
use serde_json::json;

use crate::cli::{CUBE, Desk, assert_within, big_endian};

/// The cube's lid, 3 away, fills the middle 4 × 4 pixels.
const FACE_ON: &str = "--size 8x6 --eye 1,1,5 --target 1,1,0 --fov 53.13";

#[test]
fn arrays_have_depths_along_the_axis_normals_and_occlusion() {
    let daemon = Daemon::start();
    let desk = Desk::new(Some(daemon.unix()));
    let is_lid = |pixel: usize| (2..6).contains(&(pixel % 8)) && (1..5).contains(&(pixel / 8));
    for (mode, shape, lid, background) in [
        ("depth", &[6, 8][..], &[3.0][..], f32::INFINITY),
        ("normals", &[6, 8, 3], &[0.0, 0.0, 1.0], 0.0),
        ("ao", &[6, 8], &[1.0], f32::NAN),
    ] {
        desk.text(&format!("render cube.obj {FACE_ON} --mode {mode} -o out.npy"));
        let array = desk.array::<f32>("out.npy");
        assert_eq!(array.0, shape);
        for (index, value) in array.1.into_iter().enumerate() {
            match is_lid(index / lid.len()) {
                true => assert_within(&[value.into()], &[lid[index % lid.len()]], 1e-5),
                false => assert_eq!(value.to_bits(), background.to_bits(), "{mode}"),
            }
        }
    }
    desk.text(&format!("render cube.obj {FACE_ON} --mode depth -o out.vtk"));
    let depths =
        desk.after("out.vtk", "POINT_DATA 16\nSCALARS depth float 1\nLOOKUP_TABLE default\n");
    assert_within(&big_endian(&depths, 16), &[3.0; 16], 1e-5);
}

#[test]
fn segmentation_numbers_objects_instances_and_materials() {
    let daemon = Daemon::start();
    let desk = Desk::new(Some(daemon.unix()));
    let seen = |flags: &str| {
        let report = desk.json(&format!("render {flags} --mode segmentation -o out.npy"));
        let labels = report["labels"].as_array().unwrap().iter();
        json!(labels.map(|one| json!([one["label"], one["name"]])).collect::<Vec<_>>())
    };
    assert_eq!(seen("cube.obj --size 16x12"), json!([[0, "box"], [1, "=lid,top"]]));
    assert_eq!(seen(&format!("cube.obj {FACE_ON}")), json!([[1, "=lid,top"]]));
    let (shape, labels) = desk.array::<i32>("out.npy");
    assert_eq!((&shape[..], &labels[8..16]), (&[6, 8][..], &[-1, -1, 1, 1, 1, 1, -1, -1][..]));
    assert_eq!(seen("plates.gltf --size 16x12"), json!([[0, "near"], [1, "far"]]));
    desk.write("painted.obj", &CUBE.replace("f 2 3", "usemtl red\nf 2 3"));
    assert_eq!(seen(&format!("painted.obj {FACE_ON} --by material")), json!([[1, "red"]]));

    let report = desk.json(&format!("render cube.obj {FACE_ON} --mode segmentation -o out.png"));
    assert_eq!(report["labels"][0]["colour"], json!(desk.picture("out.png").1[2 * 8 + 3]));
    desk.fails("render cube.obj --by material -o out.png", "--mode segmentation");
}

#[test]
fn occlusion_tells_the_sides_of_a_convex_object_apart() {
    let daemon = Daemon::start();
    let desk = Desk::new(Some(daemon.unix()));
    desk.text("render cube.obj -o out.png --size 80x60 --mode ao --samples 4");
    let pixels = desk.picture("out.png").1;
    let greys = [(0, 0), (58, 32), (30, 36), (40, 10)].map(|(x, y)| pixels[y * 80 + x][0]);
    assert!(greys.windows(2).all(|pair| pair[1].saturating_sub(pair[0]) > 25), "{greys:?}");
}
