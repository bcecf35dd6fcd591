//! The fixtures, and binary files made from the same shapes.

use std::io::{Cursor, Write};

use serde_json::Value;

pub const OBJ: &str = include_str!("../fixtures/house.obj");
/// The extension, the compressor and its output.
pub const COMPRESSED_OBJ: [(&str, &str, &[u8]); 3] = [
    ("gz", "gzip", include_bytes!("../fixtures/house.obj.gz")),
    ("xz", "xz", include_bytes!("../fixtures/house.obj.xz")),
    ("zst", "zstd", include_bytes!("../fixtures/house.obj.zst")),
];
pub const PLY: &str = include_str!("../fixtures/house.ply");
pub const OFF: &str = include_str!("../fixtures/house.off");
pub const STL: &str = include_str!("../fixtures/plates.stl");
pub const GLTF: &str = include_str!("../fixtures/sails.gltf");
pub const TENTS: &str = include_str!("../fixtures/tents.gltf");
/// The tents, with one mesh from Draco's Edgebreaker encoder and one from its sequential encoder.
pub const DRACO: &[u8] = include_bytes!("../fixtures/tents-draco.glb");
/// From `gltfpack -i tents.gltf -cc -mi -km -vp 16`.
pub const MESHOPT: &[u8] = include_bytes!("../fixtures/tents-meshopt.glb");
/// Written by lib3mf.
pub const THREE_MF: &[u8] = include_bytes!("../fixtures/camp.3mf");
pub const CSV: &str = include_str!("../fixtures/rays.csv");

/// The house, with its faces before its vertices and a property on either side of the list.
pub fn binary_ply(big_endian: bool) -> Vec<u8> {
    let order = if big_endian { "big" } else { "little" };
    let mut bytes = Vec::from(format!(
        "ply\nformat binary_{order}_endian 1.0\nelement face 2\nproperty uchar flag\n\
         property list uchar int vertex_index\nproperty uchar red\nelement vertex 8\n\
         property double x\nproperty double y\nproperty double z\nend_header\n"
    ));
    for face in [&[1i32, 2, 3, 4, 5, 6][..], &[7, 5, 6]] {
        bytes.extend([b'\n', face.len() as u8]);
        bytes.extend(
            face.iter().flat_map(|i| if big_endian { i.to_be_bytes() } else { i.to_le_bytes() }),
        );
        bytes.push(255);
    }
    for x in crate::mesh("house.ply", PLY).vertices.as_flattened() {
        bytes.extend(if big_endian { x.to_be_bytes() } else { x.to_le_bytes() });
    }
    bytes
}

/// A tetrahedron whose header begins like an ASCII file's, and whose origin is written two ways.
pub fn binary_stl() -> Vec<u8> {
    let [o, x, y, z] = [[0f32; 3], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
    let mut bytes = Vec::from(format!("{:80}", "solid part"));
    bytes.extend(4u32.to_le_bytes());
    for [a, b, c] in [[o, y, x], [[1e-17, -0.0, 0.0], x, z], [o, z, y], [x, y, z]] {
        bytes.extend([o, a, b, c].as_flattened().iter().flat_map(|x| x.to_le_bytes()));
        bytes.extend([0, 0]);
    }
    bytes
}

/// The buffer of the sails: three f32 positions and three u16 indices.
pub fn sail_buffer() -> Vec<u8> {
    let positions = [0f32, 0.0, 0.0, 2.0, 0.0, 0.0, 0.0, 2.0, 0.0];
    positions.iter().flat_map(|x| x.to_le_bytes()).chain([0, 0, 1, 0, 2, 0, 0, 0]).collect()
}

pub fn glb() -> Vec<u8> {
    let mut document: Value = serde_json::from_str(GLTF).unwrap();
    document["buffers"][0].as_object_mut().unwrap().remove("uri");
    join_glb(&document, &sail_buffer())
}

pub fn join_glb(document: &Value, buffer: &[u8]) -> Vec<u8> {
    let json = document.to_string();
    let json = format!("{json:0$}", json.len().next_multiple_of(4));
    let chunk =
        |kind: &[u8], data: &[u8]| [&(data.len() as u32).to_le_bytes(), kind, data].concat();
    let chunks = [chunk(b"JSON", json.as_bytes()), chunk(b"BIN\0", buffer)].concat();
    [b"glTF\x02\0\0\0", &(12 + chunks.len() as u32).to_le_bytes()[..], &chunks].concat()
}

pub fn split_glb(bytes: &[u8]) -> (Value, Vec<u8>) {
    let glb = gltf::Glb::from_slice(bytes).unwrap();
    (serde_json::from_slice(&glb.json).unwrap(), glb.bin.unwrap().into())
}

pub fn npy(dtype: &str, fortran: bool, shape: &str, data: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header = format!("{{'descr': '{dtype}', 'fortran_order': {order}, 'shape': {shape}, }}");
    let mut bytes = Vec::from(b"\x93NUMPY\x01\x00\x76\x00");
    bytes.extend(format!("{header:117}\n").bytes().chain(data));
    bytes
}

/// Strips on a ladder of six vertices, in ASCII and in binary.
pub fn ply_strips(list: &[i32]) -> [Vec<u8>; 2] {
    let header = |format| {
        format!(
            "ply\nformat {format} 1.0\nelement vertex 6\nproperty uchar x\nproperty uchar y\n\
             property uchar z\nelement tristrips 1\nproperty list int int vertex_indices\n\
             end_header\n"
        )
    };
    let (mut ascii, mut binary) = (header("ascii"), header("binary_little_endian").into_bytes());
    for (x, y) in (0..6).map(|i| (i % 2, i / 2)) {
        ascii += &format!("{x} {y} 0\n");
        binary.extend([x, y, 0]);
    }
    for number in [&[list.len() as i32], list].concat() {
        ascii += &format!("{number} ");
        binary.extend(number.to_le_bytes());
    }
    [ascii.into(), binary]
}

/// The XML of the camp.
pub fn model_part() -> String {
    let mut archive = zip::ZipArchive::new(Cursor::new(THREE_MF)).unwrap();
    std::io::read_to_string(archive.by_name("3D/3dmodel.model").unwrap()).unwrap()
}

pub fn three_mf(root: impl AsRef<[u8]>, others: &[(&str, &str)]) -> Vec<u8> {
    let relationships = r#"<Relationships><Relationship Target="/3D/3dmodel.model" Id="r"
        Type="http://schemas.microsoft.com/3dmanufacturing/2013/01/3dmodel"/></Relationships>"#;
    let parts = [("_rels/.rels", relationships.as_bytes()), ("3D/3dmodel.model", root.as_ref())];
    let options =
        zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in others.iter().map(|&(name, text)| (name, text.as_bytes())).chain(parts) {
        archive.start_file(name, options).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}
