//! Generates the protocol's code twice: as it is now, and as the module `v1` promises to keep it.

use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;
use protox::prost_reflect::{DescriptorPool, MessageDescriptor, prost_types::FileDescriptorSet};

/// These may gain fields without breaking a program, so both modules share them.
const GROWING: [&str; 5] = ["GetStatusResponse", "Device", "Limits", "Usage", "Counters"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=raycastd");
    println!("cargo::rerun-if-changed=released.binpb");
    let descriptors = protox::compile(["raycastd/v1/raycastd.proto"], ["."])?;
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out_dir.join("descriptors.bin"), descriptors.encode_to_vec())?;

    let pool = DescriptorPool::from_file_descriptor_set(descriptors.clone())?;
    let request = pool.get_message_by_name("raycastd.v1.QueryRequest").ok_or("no request")?;
    let rows = column_tags(&request, "", &[]);
    let table = format!("const COLUMN_TAGS: &[(&str, &[u32])] = &[{rows}];");
    fs::write(out_dir.join("column_tags.rs"), table)?;

    let mut current = tonic_prost_build::configure()
        .bytes(".")
        .btree_map(".")
        .codec_path("crate::codec::Codec")
        // The daemon serves `Query` apart from the other calls.
        .generate_default_stubs(true);
    fs::create_dir_all(out_dir.join("released"))?;
    let mut released = current.clone().out_dir(out_dir.join("released"));
    for name in GROWING {
        let path = format!(".raycastd.v1.{name}");
        current = current.message_attribute(&path, "#[non_exhaustive]");
        released = released.extern_path(path, format!("crate::wire::{name}"));
    }
    current.compile_fds(descriptors)?;
    Ok(released.compile_fds(FileDescriptorSet::decode(&fs::read("released.binpb")?[..])?)?)
}

/// A row for each column within `message`: its path, and the tags that lead to its bytes.
fn column_tags(message: &MessageDescriptor, path: &str, tags: &[u32]) -> String {
    if let Some(data) = message.get_field_by_name("data").filter(|_| message.name() == "Column") {
        return format!("({:?}, &{:?}),", &path[1..], [tags, &[data.number()]].concat());
    }
    let rows = message.fields().filter_map(|field| {
        let (path, tags) = (format!("{path}.{}", field.name()), [tags, &[field.number()]].concat());
        Some(column_tags(field.kind().as_message()?, &path, &tags))
    });
    rows.collect()
}
