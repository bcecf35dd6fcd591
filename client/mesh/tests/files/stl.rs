use raycastd_mesh::read_model;

use crate::samples::{STL, binary_stl};
use crate::{mesh, refused, resaved};

#[test]
fn solids_become_objects() {
    let plates = mesh("a.stl", STL);
    assert_eq!(
        (plates.vertices[1], &plates.faces[..]),
        ([4.0, 0.0, 0.1], &[[0, 1, 2], [3, 4, 5]][..])
    );
    assert_eq!([0, 1].map(|face| &*plates.object_of(face).unwrap().name), ["lower plate", "upper"]);
    let variants = [
        STL.replace("vertex", "VERTEX"),
        STL.replace("plate", "plate\0\0"),
        STL.replace("\n    ", " "),
        STL.replace("normal 0 0 1", "normal -1.#IND -1.#IND -1.#IND"),
    ];
    for bytes in resaved(STL).into_iter().chain(variants.map(Vec::from)) {
        assert_eq!(mesh("a.stl", bytes), plates);
    }
}

#[test]
fn a_binary_file_may_begin_with_solid() {
    let summary = mesh("a.stl", binary_stl()).summary();
    assert_eq!((summary.triangles, summary.closed), (4, true));
    assert!((summary.area - 1.5 - 0.75f64.sqrt()).abs() < 1e-12);
}

#[test]
fn errors_name_the_place() {
    let mut binary = binary_stl();
    refused(read_model, "a.stl", &binary[..200], "claims 4 facets, but the file holds 2");
    binary[146..150].copy_from_slice(&f32::NAN.to_le_bytes());
    refused(read_model, "a.stl", &binary, "facet 1: the vertex");
    binary[80..84].fill(0xff);
    refused(read_model, "a.stl", &binary, "claims 4294967295 facets");
    refused(read_model, "a.stl", STL.replace("endsolid upper\n", ""), "line 17: truncated");
    refused(read_model, "a.stl", STL.replace("vertex 4 0 0.1", ""), "line 7: a facet needs 3");
    refused(read_model, "a.stl", STL.replace("4 0 0.1", "4 000 0 0.1"), "line 5: expected");
    refused(read_model, "a.stl", STL.replace("2 0 2.5", "2 0\0 2.5"), "line 14: \"0\\0\" is not");
    refused(
        read_model,
        "a.stl",
        STL.replace("outer", "\0"),
        "line 3: \"\\0\" is not an STL keyword",
    );
    refused(read_model, "a.stl", "solid\nendsolid\n", "no faces");
}
