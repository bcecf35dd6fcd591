//! The tents, which are copied, skinned and morphed, as Draco's encoder and gltfpack store them.

use raycastd_mesh::{Mesh, read_model};
use serde_json::{Value, json};

use crate::samples::{DRACO, MESHOPT, TENTS, join_glb, split_glb};
use crate::{mesh, read, refused};

fn edited(glb: &[u8], edit: impl FnOnce(&mut Value, &mut Vec<u8>)) -> Vec<u8> {
    let (mut document, mut buffer) = split_glb(glb);
    edit(&mut document, &mut buffer);
    join_glb(&document, &buffer)
}

/// The faces to a hundredth, without what compression may change: their order and first corners.
fn surface(mesh: Mesh) -> Vec<[[i32; 3]; 3]> {
    let at = |corner: u32| mesh.vertices[corner as usize].map(|x| (100.0 * x).round() as i32);
    let least = |[a, b, c]: [_; 3]| [a, b, c].min([b, c, a]).min([c, a, b]);
    let mut faces: Vec<_> = mesh.faces.iter().map(|face| least(face.map(at))).collect();
    faces.sort_unstable();
    faces
}

#[test]
fn a_compressed_file_has_the_surface_of_the_plain_one() {
    let plain = mesh("a.gltf", TENTS);
    assert_eq!(plain.vertices[16..], [[0.0; 3], [3.0, 0.0, 0.0], [0.0, 3.0, 0.0], [1.0, 0.0, 4.0]]);
    for glb in [DRACO, MESHOPT] {
        let model = read(read_model, "a.glb", glb).unwrap();
        assert_eq!((model.meshes.len(), model.instances.len()), (2, 5));
        assert_eq!(model.material_names, ["canvas"]);
        assert_eq!(surface(model.flatten().unwrap()), surface(plain.clone()));
    }
}

#[test]
fn the_newer_meshopt_extension_and_bitstream_are_read() {
    // Three u16 positions with a stride of 8, and the index sequence 2 0 1, from meshoptimizer.
    let positions = b"\xa1\xff\xab\0\xe1\xee\0\x02\x01\0\x06\xb6\0\0\x2b\0\x06\x06\0\0\0\
        \0\0\0\0\0\0\0\0\0\0\0\x01\0\x02\0\x03\0\0\0\0\0";
    let indices = b"\xd1\x08\x06\x04\0\0\0\0";
    let view = |mode, offset, length, stride: usize| {
        let packed = json!({"buffer": 0, "byteOffset": offset, "byteLength": length, "byteStride": stride, "count": 3, "mode": mode});
        json!({"buffer": 1, "byteLength": 3 * stride, "byteStride": stride, "extensions": {"KHR_meshopt_compression": packed}})
    };
    let document = json!({
        "asset": {"version": "2.0"},
        "extensionsRequired": ["KHR_meshopt_compression", "KHR_mesh_quantization"],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "indices": 1}]}],
        "accessors": [
            {"bufferView": 0, "componentType": 5123, "count": 3, "type": "VEC3"},
            {"bufferView": 1, "componentType": 5125, "count": 3, "type": "SCALAR"},
        ],
        "bufferViews": [view("ATTRIBUTES", 0, positions.len(), 8), view("INDICES", positions.len(), indices.len(), 4)],
        "buffers": [{"byteLength": positions.len() + indices.len()}, {"byteLength": 24}],
    });
    let read = mesh("a.glb", join_glb(&document, &[&positions[..], indices].concat()));
    assert_eq!(read.vertices, [[1.0, 2.0, 3.0], [400.0, 5.0, 6.0], [7.0, 60000.0, 9.0]]);
    assert_eq!(read.faces, [[2, 0, 1]]);
}

#[test]
fn draco_data_outranks_the_counts_in_its_accessors() {
    let stale = edited(DRACO, |file, _| file["accessors"][0]["count"] = json!(3));
    assert_eq!(mesh("a.glb", stale), mesh("a.glb", DRACO));
}

#[test]
fn errors_name_the_place() {
    const VIEW: &str = "/bufferViews/0/extensions/EXT_meshopt_compression";
    const IDS: &str = "/meshes/0/primitives/0/extensions/KHR_draco_mesh_compression/attributes";
    for (glb, parent, key, value, expected) in [
        (DRACO, "/bufferViews/0", "byteLength", json!(40), "mesh 0: primitive 0: damaged Draco"),
        (DRACO, IDS, "POSITION", json!(9), "the Draco data has no attribute 9"),
        (DRACO, "/accessors/1", "count", json!(4_000_000_000u64), "unpacks to over 1024 MiB"),
        (MESHOPT, VIEW, "byteLength", json!(40), "buffer view 0: damaged meshopt data"),
        (MESHOPT, VIEW, "byteOffset", json!(900), "truncated: buffer view 0"),
        (MESHOPT, VIEW, "byteStride", json!(0), "damaged meshopt data"),
        (MESHOPT, VIEW, "filter", json!("BLUR"), "filter BLUR"),
        (MESHOPT, VIEW, "count", json!(4_000_000_000u64), "unpacks to over 1024 MiB"),
    ] {
        let bytes = edited(glb, |file, _| file.pointer_mut(parent).unwrap()[key] = value);
        refused(read_model, "a.glb", bytes, expected);
    }
}

#[test]
fn draco_data_that_claims_too_many_faces_is_refused() {
    // After the header and the traversal's type come counts, as varints: of vertices, faces,
    // further attributes and symbols.
    let bomb = edited(DRACO, |_, buffer| {
        let many = [0x80, 0x80, 0x80, 0x20];
        buffer.splice(12..16, [&many[..], &many, &[0], &many].concat());
    });
    refused(read_model, "a.glb", bomb, "too much Draco data");
}
