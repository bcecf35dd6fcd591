use raycastd_mesh::{Model, read_model};
use serde_json::{Value, json};

use crate::samples::{GLTF, glb, sail_buffer};
use crate::{read, refused};

fn edited(edit: impl FnOnce(&mut Value)) -> String {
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
fn flattening_keeps_names_and_the_front_of_a_mirror() {
    let flat = model(GLTF).flatten().unwrap();
    assert_eq!((&flat.faces[..], &flat.polygons[..]), (&[[0, 2, 1], [3, 4, 5]][..], &[0, 1][..]));
    assert_eq!(flat.object_of(1).unwrap().name, "right");
    assert_eq!((flat.summary(), flat.summary().area), (model(GLTF).summary(), 6.0));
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
    std::fs::write(&path, edited(|file| file["buffers"][0]["uri"] = json!("my%20sail.bin")))
        .unwrap();
    assert_eq!(read_model(path).unwrap(), model(GLTF));
}

#[test]
fn errors_name_the_place() {
    for (parent, key, value, expected) in [
        ("", "extensionsRequired", json!(["KHR_draco_mesh_compression"]), "Draco"),
        ("/asset", "version", json!("1.0"), "glTF 1.0 is not supported"),
        ("/buffers/0", "uri", json!("../sail.bin"), "outside the model's folder"),
        ("/buffers/0", "uri", json!("%2Fsail.bin"), "outside the model's folder"),
        ("/buffers/0", "uri", json!("sail.bin"), "sail.bin is missing"),
        ("/accessors/0", "count", json!(4_000_000_000u64), "accessor 0: it claims 4000000000"),
        ("/accessors/0", "count", json!(2), "primitive 0: there is no vertex 2"),
        ("/bufferViews/1", "byteLength", json!(u64::MAX), "truncated: buffer view 1"),
        ("/nodes/1", "children", json!([0]), "node 0: it has two parents or is its own ancestor"),
        ("/nodes/1", "mesh", json!(5), "there is no mesh 5"),
        ("/meshes/0/primitives/0", "mode", json!(1), "no faces"),
    ] {
        let text = edited(|file| file.pointer_mut(parent).unwrap()[key] = value);
        refused(read_model, "a.gltf", text, expected);
    }
    refused(read_model, "a.glb", &glb()[..100], "truncated");
    refused(read_model, "a.gltf", &GLTF[..100], "at line 6");
}
