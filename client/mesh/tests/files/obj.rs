use raycastd_mesh::read_model;

use crate::samples::OBJ;
use crate::{mesh, refused, resaved};

const TRIANGLE: &str = "v 0 0 0\nv 1 0 0\nv 0 1 0\n";

#[test]
fn numbers_order_and_names_follow_the_file() {
    let house = mesh("a.obj", OBJ);
    assert_eq!((house.vertices.len(), house.vertices[0]), (8, [9.0; 3]));
    assert_eq!((house.faces[4], &house.polygons[..]), ([7, 5, 6], &[0, 0, 0, 0, 1][..]));
    let name = |face| house.object_of(face).map(|object| object.name.as_str());
    assert_eq!([0, 3, 4, 5].map(name), [Some("floor"), Some("floor"), Some("roof"), None]);
    let summary = house.summary();
    assert!((summary.area - 3.0 - 0.5f64.hypot(1.25)).abs() < 1e-12);
    assert_eq!((summary.bounds, summary.closed), ([[0.0; 3], [2.0, 2.0, 1.25]], false));
}

#[test]
fn encodings_comments_and_continuations_change_nothing() {
    let clean = mesh("a.obj", OBJ);
    let vertex_first = &OBJ[OBJ.find("v 9").unwrap()..];
    let commented = OBJ.replace("\nv 0 2 0", "#note\n# C:\\models\\\nv 0 2 0 1 0.5 0 # red");
    let continued = OBJ.replace("4/1/1 ", "4/1/1\\\n  ").replace("v 2 1", "v 2 \\ \n1");
    let joined = OBJ.replace("v 0 2 0", "\u{feff}v 0 2 0") + "vc 1 0 0\nl 1 \\\n2\n// end\n\x1a";
    let latin1 = [b"# caf\xe9\n", OBJ.as_bytes()].concat();
    for bytes in resaved(vertex_first).into_iter().chain([
        commented.into(),
        continued.into(),
        joined.into(),
        latin1,
    ]) {
        assert_eq!(mesh("a.obj", bytes), clean);
    }
}

#[test]
fn coordinates_keep_f64() {
    assert_eq!(
        mesh("a.obj", format!("v 5400000.123 0 0\n{TRIANGLE}f 1 2 3")).vertices[0][0],
        5400000.123
    );
}

#[test]
fn a_group_names_faces_until_the_next_group_or_object() {
    let text = format!("{TRIANGLE}f 1 2 3\no a#1\ng b \\\nc\nf 1 2 3\ng\nf 1 2 3\nusemtl\nf 1 2 3");
    let objects = mesh("a.obj", text).objects;
    let runs: Vec<_> = objects.iter().map(|object| (&*object.name, object.faces.clone())).collect();
    assert_eq!(runs, [("b c", 1..2), ("a#1", 2..4)]);
}

#[test]
fn errors_name_the_line() {
    for (tail, expected) in [
        ("f 1 2 4", "line 4: there is no vertex 4"),
        ("f 0 1 2", "line 4: there is no vertex 0"),
        ("f -4 1 2\nv 1 1 1", "line 4: there is no vertex -4"),
        ("f 1 2 \\\n3\nf 1 2 x", "line 6: \"x\" is not a corner"),
        ("f 1 2 3\nf 1 2", "line 5: a face needs 3 corners"),
        ("f 1 2 3\nv 1 2", "line 5: a vertex needs 3"),
        ("v 1,5 2 3\nf 1 2 3", "line 4: \"1,5\" is not a number"),
        ("v nan 2 3\nf 1 2 3", "line 4: the vertex [NaN, 2.0, 3.0] is not finite"),
        ("l 1 2 3", "no faces"),
        ("v1 1 1\nv 2 2 2\nf 1 2 4", "line 4: damaged or not OBJ"),
        ("V 1 1 1\nv 2 2 2\nf 1 2 4", "line 4: damaged or not OBJ"),
        ("\0\0\0 1\nv 2 2 2\nf 1 2 4", "line 4: damaged or not OBJ"),
        ("v 1 1 0\nf 1 2 4\n3", "line 6: damaged or not OBJ: a statement cannot begin with \"3\""),
        ("f 1 2 3\nsurf 0 1 0 1 1 2 3", "line 5: free-form surfaces"),
    ] {
        refused(read_model, "a.obj", format!("{TRIANGLE}{tail}"), expected);
    }
}

#[test]
fn a_long_name_is_cut_between_characters() {
    let objects = mesh("a.obj", format!("{TRIANGLE}o {}\nf 1 2 3", "€".repeat(9000))).objects;
    assert_eq!(objects[0].name, "€".repeat(341));
}

#[test]
fn a_name_ends_at_a_zero_byte() {
    let text = format!("{TRIANGLE}o roof\0\0\nusemtl tile\0\nf 1 2 3\nusemtl tile\nf 1 2 3");
    let model = crate::read(read_model, "a.obj", text).unwrap();
    assert_eq!(model.meshes[0].objects[0].name, "roof");
    assert_eq!(model.material_names, ["tile"]);
}

#[test]
fn open_edges_are_those_of_an_odd_number_of_faces() {
    let open_edges = |text: String| {
        let summary = mesh("a.obj", text).summary();
        assert_eq!(summary.closed, summary.open_edges == 0);
        summary.open_edges
    };
    let cup = format!("{TRIANGLE}v 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\n");
    assert_eq!(open_edges(cup.clone()), 3);
    assert_eq!(open_edges(format!("{cup}v 1e30 0 0")), 3);
    assert_eq!(open_edges(format!("{cup}f 2 3 4")), 0);
    let neighbour = "v 0 -1 0\nv 0 0 -1\nf 1 5 2\nf 1 2 6\nf 1 6 5\nf 2 5 6";
    assert_eq!(open_edges(format!("{cup}f 2 3 4\n{neighbour}")), 0);
}
