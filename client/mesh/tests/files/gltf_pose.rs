//! Skins and morph targets.

use base64::Engine;
use raycastd_mesh::{Mesh, read_model};
use serde_json::{Value, json};

use crate::{mesh, read, refused};

const TRIANGLE: [[f64; 3]; 3] = [[0.0, 0.0, 0.0], [2.0, 0.0, 0.0], [0.0, 3.0, 0.0]];

/// Adds an accessor with a view and a buffer of its own, and returns its number.
fn add(file: &mut Value, kind: &str, count: usize, values: &[f64]) -> Value {
    let (component, bytes): (_, Vec<_>) = match kind {
        "JOINTS" => (5121, values.iter().map(|&x| x as u8).collect()),
        _ => (5126, values.iter().flat_map(|&x| (x as f32).to_le_bytes()).collect()),
    };
    let (index, length) = (file["accessors"].as_array().unwrap().len(), bytes.len());
    let uri = format!("data:;base64,{}", base64::prelude::BASE64_STANDARD.encode(bytes));
    let kind = kind.replace("JOINTS", "VEC4");
    let accessor =
        json!({"bufferView": index, "componentType": component, "count": count, "type": kind});
    for (list, entry) in [
        ("accessors", accessor),
        ("bufferViews", json!({"buffer": index, "byteLength": length})),
        ("buffers", json!({"uri": uri, "byteLength": length})),
    ] {
        file[list].as_array_mut().unwrap().push(entry);
    }
    json!(index)
}

fn primitive(file: &mut Value) -> &mut Value {
    &mut file["meshes"][0]["primitives"][0]
}

fn bind(file: &mut Value, set: usize, joints: [f64; 4], weights: [f64; 4]) {
    primitive(file)["attributes"][format!("JOINTS_{set}")] =
        add(file, "JOINTS", 3, &joints.repeat(3));
    primitive(file)["attributes"][format!("WEIGHTS_{set}")] =
        add(file, "VEC4", 3, &weights.repeat(3));
}

fn morph(file: &mut Value, offsets: &[[f64; 3]]) {
    let target = |offset: &[f64; 3]| json!({"POSITION": add(file, "VEC3", 3, &offset.repeat(3))});
    let targets = offsets.iter().map(target).collect();
    primitive(file)["targets"] = targets;
}

/// The triangle, bound wholly to the first of two joints at rest, in a node that is not at rest.
fn skinned(edit: impl FnOnce(&mut Value)) -> String {
    let mut file = json!({
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0, 1]}],
        "nodes": [
            {"mesh": 0, "skin": 0, "scale": [0.01, 0.01, 0.01], "translation": [5, 0, 0]},
            {"children": [2]},
            {},
        ],
        "skins": [{"joints": [1, 2]}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}}]}],
        "accessors": [], "bufferViews": [], "buffers": [],
    });
    add(&mut file, "VEC3", 3, TRIANGLE.as_flattened());
    bind(&mut file, 0, [0.0; 4], [1.0, 0.0, 0.0, 0.0]);
    edit(&mut file);
    file.to_string()
}

fn posed(edit: impl FnOnce(&mut Value)) -> Mesh {
    mesh("a.gltf", skinned(edit))
}

fn moved(by: [f64; 3]) -> [[f64; 3]; 3] {
    TRIANGLE.map(|vertex| [0, 1, 2].map(|axis| vertex[axis] + by[axis]))
}

#[test]
fn a_skinned_mesh_ignores_the_transform_of_its_node() {
    assert_eq!(posed(|_| ()).vertices, TRIANGLE);
}

#[test]
fn without_a_skin_or_without_joints_the_node_places_the_mesh() {
    let placed = [[5.0, 0.0, 0.0], [5.02, 0.0, 0.0], [5.0, 0.03, 0.0]];
    assert_eq!(posed(|file| file["nodes"][0]["skin"] = json!(-1)).vertices, placed);
    assert_eq!(
        posed(|file| primitive(file)["attributes"] = json!({"POSITION": 0})).vertices,
        placed
    );
}

#[test]
fn joints_move_vertices_by_their_weights() {
    let with = |edit: fn(&mut Value)| {
        let mesh = posed(|file| {
            file["nodes"][1]["translation"] = json!([8, 0, 0]);
            file["nodes"][2]["translation"] = json!([0, 0, 4]);
            edit(file);
        });
        mesh.vertices
    };
    let mixed = moved([8.0, 0.0, 3.0]);
    assert_eq!(with(|file| bind(file, 0, [0.0, 1.0, 9.0, 9.0], [0.25, 0.75, 0.0, 0.0])), mixed);
    assert_eq!(with(|file| bind(file, 1, [1.0; 4], [0.75; 4])), mixed);
    assert_eq!(with(|file| bind(file, 0, [1.0; 4], [0.0; 4])), moved([8.0, 0.0, 4.0]));
    assert_eq!(with(|file| file["scenes"][0]["nodes"] = json!([0])), moved([8.0, 0.0, 0.0]));
}

#[test]
fn morph_then_bind_matrix_then_joint() {
    let mesh = posed(|file| {
        morph(file, &[[0.0, 0.0, 1.0]]);
        file["meshes"][0]["weights"] = json!([1]);
        let matrix = [2, 0, 0, 0, 0, 2, 0, 0, 0, 0, 2, 0, -1, 0, 0, 1].map(f64::from);
        file["skins"][0]["inverseBindMatrices"] = add(file, "MAT4", 2, &matrix.repeat(2));
        file["nodes"][1]["scale"] = json!([10, 1, 1]);
    });
    assert_eq!(mesh.vertices, [[-10.0, 0.0, 2.0], [30.0, 0.0, 2.0], [-10.0, 6.0, 2.0]]);
}

#[test]
fn a_mirrored_joint_keeps_the_front_in_front() {
    let mesh = posed(|file| file["nodes"][1]["scale"] = json!([-1, 1, 1]));
    assert_eq!((mesh.vertices[1], &mesh.faces[..]), ([-2.0, 0.0, 0.0], &[[0, 2, 1]][..]));
}

#[test]
fn a_node_overrides_the_morph_weights_of_its_mesh() {
    let text = skinned(|file| {
        morph(file, &[[0.0, 0.0, 4.0], [8.0, 0.0, 0.0]]);
        file["accessors"]
            .as_array_mut()
            .unwrap()
            .push(json!({"componentType": 5126, "count": 3, "type": "VEC3"}));
        let still = [json!({"POSITION": 5}), json!({"NORMAL": 0})];
        primitive(file)["targets"].as_array_mut().unwrap().extend(still);
        file["meshes"][0]["weights"] = json!([0.5, 0, 1, 1]);
        let own = json!({"mesh": 0, "weights": [1, -0.25, 0, 0]});
        file["nodes"] = json!([{"mesh": 0}, own, {"mesh": 0}, own]);
        file["scenes"] = json!([]);
    });
    let model = read(read_model, "a.gltf", text).unwrap();
    assert_eq!(model.instances.iter().map(|one| one.mesh).collect::<Vec<_>>(), [0, 1, 0, 1]);
    assert_eq!(model.meshes[0].vertices, moved([0.0, 0.0, 2.0]));
    assert_eq!(model.meshes[1].vertices, moved([-2.0, 0.0, 4.0]));
    assert_eq!(posed(|file| morph(file, &[[1.0; 3]])).vertices, TRIANGLE);
}

#[test]
fn errors_name_the_place() {
    let check =
        |edit: fn(&mut Value), expected| refused(read_model, "a.gltf", skinned(edit), expected);
    check(|file| file["skins"] = json!([]), "there is no skin 0");
    check(|file| file["skins"][0]["joints"] = json!([7]), "skin 0: there is no node 7");
    check(|file| bind(file, 0, [2.0; 4], [0.25; 4]), "vertex 0: there is no joint 2 among 2");
    check(|file| bind(file, 0, [0.0; 4], [f64::NAN; 4]), "vertex 0: the vertex [NaN");
    check(|file| file["accessors"][2]["count"] = json!(2), "WEIGHTS_0 has 2 values for 3 vertices");
    check(
        |file| file["skins"][0]["inverseBindMatrices"] = add(file, "MAT4", 1, &[0.0; 16]),
        "skin 0: it has 2 joints, but 1 bind matrices",
    );
}
