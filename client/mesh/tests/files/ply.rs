use raycastd_mesh::read_model;

use crate::samples::{OBJ, PLY, binary_ply};
use crate::{mesh, refused, resaved};

#[test]
fn every_encoding_reads_like_the_obj() {
    let mut house = mesh("a.obj", OBJ);
    house.objects.clear();
    let loose = PLY.replace("0.5 0.5", ".5 5.e-1").replace("comment An", "comment\u{a0}end_header");
    for bytes in resaved(PLY).into_iter().chain([binary_ply(false), binary_ply(true), loose.into()])
    {
        assert_eq!(mesh("a.ply", bytes), house);
    }
}

#[test]
fn ascii_floats_keep_f64() {
    assert_eq!(mesh("a.ply", PLY.replace("9 9 9", "5400000.123 9 9")).vertices[0][0], 5400000.123);
}

#[test]
fn errors_name_the_place() {
    for (from, to, expected) in [
        ("face 2", "face 4000000000", "claims 4000000000 of face"),
        ("face 2", "face 3", "face 2: truncated"),
        ("face 2", "face 1", "line 20: there are more rows"),
        ("3 7 5 6", "3 8 5 6", "line 20: there is no vertex 8"),
        ("3 7 5 6", "3 -1 5 6", "line 20: there is no vertex -1"),
        ("3 7 5 6", "4000000000 7 5 6", "line 20: vertex_indices is missing or cut short"),
        ("9 9 9", "9 inf 9", "line 11: the vertex"),
        ("float z", "half z", "line 7: \"property half z\""),
        ("float z", "float w", "no property z"),
        ("end_header", "", "no \"end_header\""),
    ] {
        refused(read_model, "a.ply", PLY.replace(from, to), expected);
    }
    let cloud = PLY.replace("face 2", "face 0").replace("6 1 2 3 4 5 6\n3 7 5 6\n", "");
    refused(read_model, "a.ply", cloud, "no faces");
    let binary = binary_ply(false);
    refused(read_model, "a.ply", &binary[..binary.len() - 3], "vertex 7: truncated");
}
