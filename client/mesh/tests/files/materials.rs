use raycastd_mesh::{Mesh, read_model};
use serde_json::json;

use crate::gltf::edited;
use crate::read;
use crate::samples::{OFF, PLY, STL, binary_stl};

/// The model's names, and the numbers of its flattened faces.
fn materials(name: &str, bytes: impl AsRef<[u8]>) -> (Vec<String>, Vec<u32>) {
    let model = read(read_model, name, bytes).unwrap();
    (model.material_names.clone(), model.flatten().unwrap().materials)
}

#[test]
fn usemtl_holds_until_the_next_one() {
    let text = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nusemtl unused\nusemtl red brick # wall\n\
                f 1 2 3 4\no b\nf 1 2 3\nusemtl\nf 1 2 3\nusemtl glass#2\nf 1 2 3\n\
                usemtl red brick\nf 1 2 3";
    let (names, numbers) = materials("a.obj", text);
    assert_eq!(names, ["red brick", "", "glass#2"]);
    assert_eq!(numbers, [0, 0, 0, 1, 2, 0]);
}

#[test]
fn gltf_materials_are_shared_by_meshes_and_kept_by_flattening() {
    let text = edited(|file| {
        let with = |material: i32| json!({"attributes": {"POSITION": 0}, "material": material});
        let lines = json!({"attributes": {"POSITION": 0}, "material": 0, "mode": 1});
        let bare = json!({"attributes": {"POSITION": 0}});
        file["materials"] = json!([{"name": "rope"}, {"name": "silk"}, {}, {"name": "silk"}]);
        file["meshes"] =
            json!([{"primitives": [lines, with(1), bare]}, {"primitives": [with(2), with(3)]}]);
        file["nodes"][2] = json!({"mesh": 1, "scale": [1, 1, 0]});
    });
    let (names, numbers) = materials("a.gltf", text);
    assert_eq!(names, ["silk", "", "material_2"]);
    assert_eq!(numbers, [0, 1, 2, 0]);
}

#[test]
fn formats_without_materials_give_every_face_the_unnamed_one() {
    let unnamed = |faces| (vec![String::new()], vec![0; faces]);
    assert_eq!(materials("a.ply", PLY), unnamed(5));
    assert_eq!(materials("a.off", OFF), unnamed(5));
    assert_eq!(materials("a.stl", STL), unnamed(2));
    assert_eq!(materials("a.stl", binary_stl()), unnamed(4));
    assert_eq!(Mesh::new(vec![[0.0; 3]], vec![[0; 3]; 2]).materials, [0, 0]);
}
