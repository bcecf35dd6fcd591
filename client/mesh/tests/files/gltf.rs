use raycastd_mesh::{Model, read_model};
use serde_json::{Value, json};

use crate::samples::{GLTF, glb, sail_buffer};
use crate::{read, refused};

pub fn edited(edit: impl FnOnce(&mut Value)) -> String {
    let mut document = serde_json::from_str(GLTF).unwrap();
    edit(&mut document);
    document.to_string()
}

fn model(text: &str) -> Model {
    read(read_model, "a.gltf", text).unwrap()
}

#[test]
fn nodes_become_instances_in_f64() {
    let sails = model(GLTF);
    assert_eq!((sails.meshes.len(), sails.is_single_mesh()), (1, false));
    assert_eq!(sails.instances.iter().map(|one| &one.name).collect::<Vec<_>>(), ["left", "right"]);
    let right = [[2.0, 0.0, 0.0, 500000.25], [0.0, 1.0, 0.0, 5400000.1], [0.0, 0.0, 1.0, 3.0]];
    assert_eq!(sails.instances[1].transform, right);
    assert_eq!(read(read_model, "a.glb", glb()).unwrap(), sails);
}

#[test]
fn an_unnamed_node_takes_the_name_of_its_mesh_or_of_a_node_above() {
    let names = |edit: fn(&mut Value)| -> Vec<_> {
        let text = edited(|file| {
            file["nodes"][1] = json!({"children": [3]});
            file["nodes"].as_array_mut().unwrap().push(json!({"mesh": 0}));
            edit(file);
        });
        model(&text).instances.into_iter().map(|one| one.name).collect()
    };
    assert_eq!(names(|_| ()), ["sail", "right"]);
    assert_eq!(names(|file| file["meshes"][0]["name"] = json!("")), ["site", "right"]);
    assert_eq!(names(|file| file["nodes"] = json!([])), ["sail"]);
}

#[test]
fn flattening_keeps_names_and_the_front_of_a_mirror() {
    let flat = model(GLTF).flatten().unwrap();
    assert_eq!((&flat.faces[..], &flat.polygons[..]), (&[[0, 2, 1], [3, 4, 5]][..], &[0, 1][..]));
    assert_eq!(flat.object_of(1).unwrap().name, "right");
    assert_eq!((flat.summary(), flat.summary().area), (model(GLTF).summary(), 6.0));
}

#[test]
fn an_integer_may_have_a_point_or_an_exponent() {
    let text = GLTF.replace("\"mesh\": 0", "\"mesh\": 0.0").replace("5126", "5.126e3");
    assert_eq!(model(&text.replace("[1, 2]", "[1.00,2E0]")), model(GLTF));
    let name = r#"1.0 \" 2.0 \\"#;
    assert_eq!(model(&text.replace("left", name)).instances[0].name, r#"1.0 " 2.0 \"#);
    refused(read_model, "a.gltf", text.replace("[1, 2]", "[1.5]"), "floating point `1.5`");
}

#[test]
fn a_node_that_squashes_its_mesh_gets_a_copy() {
    let sails = model(&edited(|file| file["nodes"][2]["scale"] = json!([2, 1, 0])));
    assert_eq!(
        (sails.instances[1].mesh, sails.instances[1].transform[2]),
        (1, [0.0, 0.0, 1.0, 0.0])
    );
    assert_eq!(sails.summary(), model(GLTF).summary());
}

#[test]
fn gpu_instancing_places_each_copy() {
    let instancing = json!({"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": 0}}});
    let sails = model(&edited(|file| file["nodes"][2]["extensions"] = instancing));
    let xs: Vec<_> = sails.instances.iter().map(|one| one.transform[0][3] - 500000.25).collect();
    assert_eq!(xs, [0.0, 0.0, 4.0, 0.0]);

    let uneven = edited(|file| {
        let attributes = json!({"TRANSLATION": 0, "SCALE": 2});
        file["nodes"][2]["extensions"] =
            json!({"EXT_mesh_gpu_instancing": {"attributes": attributes}});
        let two = json!({"bufferView": 0, "componentType": 5126, "count": 2, "type": "VEC3"});
        file["accessors"].as_array_mut().unwrap().push(two);
    });
    refused(read_model, "a.gltf", uneven, "node 2: it has 3 copies, but an attribute for only 2");
}

#[test]
fn strips_and_fans_follow_the_specification() {
    for (mode, faces) in [(5, [[0, 1, 2], [1, 3, 2]]), (6, [[1, 2, 0], [2, 3, 0]])] {
        let text = edited(|file| {
            file["meshes"][0]["primitives"] =
                json!([{"attributes": {"POSITION": 0}, "mode": mode}]);
            file["accessors"][0] = json!({"bufferView": 0, "componentType": 5121, "normalized": true, "count": 4, "type": "VEC3"});
        });
        let mesh = &model(&text).meshes[0];
        assert_eq!((&mesh.faces[..], mesh.vertices[3]), (&faces[..], [0.0; 3]));
    }
}

#[test]
fn sparse_values_replace_the_stored_ones() {
    let indices = json!({"bufferView": 1, "byteOffset": 4, "componentType": 5123});
    let sparse =
        json!({"count": 1, "indices": indices, "values": {"bufferView": 0, "byteOffset": 4}});
    let sails = model(&edited(|file| file["accessors"][0]["sparse"] = sparse));
    assert_eq!(sails.meshes[0].vertices, [[0.0; 3], [2.0, 0.0, 0.0], [0.0, 0.0, 2.0]]);
}

#[test]
fn a_buffer_may_lie_beside_the_model() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("my sail.bin"), sail_buffer()).unwrap();
    let path = folder.path().join("a.gltf");
    std::fs::write(&path, edited(|file| file["buffers"][0]["uri"] = json!(".\\my%20sail.bin")))
        .unwrap();
    assert_eq!(read_model(path).unwrap(), model(GLTF));
}

#[test]
fn errors_name_the_place() {
    for (parent, key, value, expected) in [
        ("", "extensionsRequired", json!(["EXT_mesh_voxels"]), "EXT_mesh_voxels is not supported"),
        ("/asset", "version", json!("1.0"), "glTF 1.0 is not supported"),
        ("/buffers/0", "uri", json!("../sail.bin"), "outside the model's folder"),
        ("/buffers/0", "uri", json!("%2Fsail.bin"), "outside the model's folder"),
        ("/buffers/0", "uri", json!("sail.bin"), "sail.bin is missing"),
        ("/accessors/0", "count", json!(4_000_000_000u64), "accessor 0: it claims 4000000000"),
        ("/accessors/0", "count", json!(2), "primitive 0: there is no vertex 2"),
        ("/bufferViews/1", "byteLength", json!(u64::MAX), "truncated: buffer view 1"),
        ("/nodes/1", "children", json!([0]), "node 0: it has two parents or is its own ancestor"),
        (
            "/nodes/1",
            "matrix",
            json!([1, 0, 0, 5, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1]),
            "node 1: its matrix",
        ),
        ("/scenes/0", "nodes", json!([]), "scene 0: the default scene is empty"),
        ("/nodes/1", "mesh", json!(5), "there is no mesh 5"),
        ("/meshes/0/primitives/0", "mode", json!(1), "no faces"),
    ] {
        let text = edited(|file| file.pointer_mut(parent).unwrap()[key] = value);
        refused(read_model, "a.gltf", text, expected);
    }
    refused(read_model, "a.glb", &glb()[..100], "truncated");
    refused(read_model, "a.gltf", &GLTF[..100], "at line 6");
}

#[test]
fn what_does_not_shape_the_model_may_hold_anything() {
    let pointer = json!({"sampler": 0, "target": {"path": "pointer"}});
    for (parent, key, value) in [
        ("", "scenes", json!([{"nodes": [0]}, {"name": "unused"}])),
        ("", "animations", json!([{"channels": [pointer], "samplers": []}])),
        ("", "materials", json!([{"emissiveFactor": [0, 0, 0, 1]}])),
        ("/meshes/0/primitives/0", "material", json!(-1)),
        ("/bufferViews/0", "byteStride", json!(0)),
    ] {
        let text = edited(|file| file.pointer_mut(parent).unwrap()[key] = value);
        assert_eq!(model(&text), model(GLTF), "{key}");
    }
    let lost = json!({"byteLength": 8, "uri": "animation.bin"});
    let text = edited(|file| file["buffers"].as_array_mut().unwrap().push(lost));
    assert_eq!(model(&text), model(GLTF));
}

#[test]
fn a_small_file_cannot_ask_for_unbounded_memory() {
    // Accessor 0 has 30,000 vertices, in 90 kB.
    let large = |edit: fn(&mut Value)| {
        edited(|file| {
            file["buffers"][0]["uri"] = json!(format!("data:;base64,{}", "A".repeat(120_000)));
            file["bufferViews"][0]["byteLength"] = json!(90_000);
            file["accessors"][0] =
                json!({"bufferView": 0, "componentType": 5121, "count": 30_000, "type": "VEC3"});
            file["scenes"] = json!([]);
            edit(file);
        })
    };
    let primitives = large(|file| {
        let strip = json!({"attributes": {"POSITION": 0}, "mode": 5});
        file["meshes"][0]["primitives"] = json!(vec![strip; 5000]);
    });
    let copies = large(|file| {
        let instancing = json!({"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": 0}}});
        file["nodes"] = json!(vec![json!({"mesh": 0, "extensions": instancing}); 1000]);
    });
    let squashed =
        large(|file| file["nodes"] = json!(vec![json!({"mesh": 0, "scale": [1, 1, 0]}); 5000]));
    for text in [primitives, copies, squashed] {
        refused(read_model, "a.gltf", text, "the limit for its size");
    }
}

#[test]
fn the_summary_of_instances_is_that_of_their_faces() {
    let node = |at: f64, scale: [f64; 3]| json!({"mesh": 0, "translation": [at, at, at], "rotation": [0.6, 0, 0, 0.8], "scale": scale});
    let text = edited(|file| {
        file["scenes"] = json!([]);
        file["nodes"] = json!([
            node(-50.0, [1.0; 3]),
            node(50.0, [1.0; 3]),
            node(0.0, [-3.0; 3]),
            node(0.0, [1.0, 5.0, 1.0]),
            node(49.0, [4.0; 3]),
        ]);
    });
    let (summary, flat) = (model(&text).summary(), model(&text).flatten().unwrap().summary());
    assert!((summary.area - 2.0 * (1.0 + 1.0 + 9.0 + 5.0 + 16.0)).abs() < 1e-9, "{summary:?}");
    assert_eq!((summary.bounds, summary.open_edges), (flat.bounds, 15));
}
