//! The readers, on small files of our own and on other people's.

mod data_formats;
mod downloads;
mod gltf;
mod gltf_compression;
mod gltf_pose;
mod materials;
mod mutations;
mod obj;
mod off;
mod ply;
mod polygons;
mod samples;
mod stl;
mod tables;
mod threemf;

use std::fmt::Debug;
use std::path::PathBuf;

use raycastd_mesh::Error;

/// Runs a reader on a temporary file.
fn read<T>(
    reader: fn(PathBuf) -> Result<T, Error>,
    name: &str,
    bytes: impl AsRef<[u8]>,
) -> Result<T, Error> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    reader(path)
}

fn mesh(name: &str, bytes: impl AsRef<[u8]>) -> raycastd_mesh::Mesh {
    read(raycastd_mesh::read_mesh, name, bytes).unwrap()
}

/// Asserts that the error names the file, and holds `expected`.
#[track_caller]
fn refused<T: Debug>(
    reader: fn(PathBuf) -> Result<T, Error>,
    name: &str,
    bytes: impl AsRef<[u8]>,
    expected: &str,
) {
    let message = read(reader, name, bytes).unwrap_err().to_string();
    assert!(message.contains(&format!("{name}: ")) && message.contains(expected), "{message}");
}

/// The same text as editors on other systems save it.
fn resaved(text: &str) -> [Vec<u8>; 6] {
    let marked = format!("\u{feff}{text}");
    [
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        text.replace('\n', " \n\n").trim_end().into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into(),
    ]
}

#[test]
fn the_name_picks_the_format() {
    assert_eq!(mesh("House.OBJ", samples::OBJ), mesh("house.obj", samples::OBJ));
    refused(raycastd_mesh::read_model, "a.fbx", "x", "must end in .obj");
    refused(raycastd_mesh::read_model, "a.obj", "", "empty");
    refused(raycastd_mesh::read_model, "a.glb", "version https://git-lfs\nsize 9\n", "Git LFS");
    let missing = raycastd_mesh::read_model("no/such.obj").unwrap_err();
    assert_eq!(missing.io_kind(), Some(std::io::ErrorKind::NotFound));
}
