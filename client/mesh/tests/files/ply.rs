use raycastd_mesh::read_model;

use crate::samples::{OBJ, PLY, binary_ply, ply_strips};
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
        ("element face", "element a 40\nelement b 40\nelement face", "claims 40 of b"),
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

#[test]
fn other_properties_may_have_any_name_and_numpy_types() {
    let header = |format| {
        format!(
            "ply\nformat {format} 1.0\nelement vertex 3\nproperty int64 seg.id\nproperty uchar x\n\
             property float16 T (K)\nproperty uchar y\nproperty uchar z\nproperty bool seg.id\n\
             element face 1\nproperty list uchar uchar vertex_indices\nend_header\n"
        )
    };
    let ascii = header("ascii") + "9 1 9 2 3 1\n9 4 9 5 6 1\n9 7 9 8 0 1\n3 2 0 1\n";
    let vertices = [[1, 2, 3], [4, 5, 6], [7, 8, 0]];
    let mut binary = header("binary_little_endian").into_bytes();
    binary
        .extend(vertices.iter().flat_map(|&[x, y, z]| [9, 9, 9, 9, 9, 9, 9, 9, x, 9, 9, y, z, 1]));
    binary.extend([3, 2, 0, 1]);
    for bytes in [ascii.clone().into_bytes(), binary] {
        let read = mesh("a.ply", bytes);
        assert_eq!(read.vertices, vertices.map(|vertex| vertex.map(f64::from)));
        assert_eq!(read.faces, [[2, 0, 1]]);
    }
    refused(read_model, "a.ply", ascii.replace("5 6 1", "5 6"), "line 14: seg_id is missing");
}

#[test]
fn strips_become_triangles_that_wind_one_way() {
    let ladder = [[0, 1, 2], [1, 3, 2], [2, 3, 4], [3, 5, 4]];
    let lists: [&[i32]; 3] =
        [&[0, 1, 2, 3, 4, 5], &[0, 1, 2, 3, -1, 2, 3, 4, 5, -1], &[0, 1, 2, 3, 3, 2, 2, 3, 4, 5]];
    for bytes in lists.into_iter().flat_map(ply_strips) {
        let read = mesh("a.ply", bytes);
        assert_eq!((&read.faces[..], &read.polygons[..]), (&ladder[..], &[0, 1, 2, 3][..]));
    }
    for bytes in ply_strips(&[0, 1, 2, -1, 2, 1, 3]) {
        assert_eq!(mesh("a.ply", bytes).faces, [[0, 1, 2], [2, 1, 3]]);
    }
    let [ascii, _] = ply_strips(&[0, 1, 6]);
    refused(read_model, "a.ply", ascii, "line 16: there is no vertex 6");
    let [_, binary] = ply_strips(&[0, 1, 2, 3, 0, 0, 0, 0]);
    refused(read_model, "a.ply", binary, "tristrips 0: the file ends in zero bytes");
}

#[test]
fn strips_beside_faces_are_not_read_twice() {
    let strips = "element tristrips 1\nproperty list int int vertex_indices\nend_header";
    assert_eq!(mesh("a.ply", PLY.replace("end_header", strips) + "3 7 5 6"), mesh("a.ply", PLY));
}
