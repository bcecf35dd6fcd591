//! Generates the messages, the service and the descriptor set that reflection serves.

use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=raycastd");
    let descriptors = protox::compile(["raycastd/v1/raycastd.proto"], ["."])?;
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out_dir.join("descriptors.bin"), descriptors.encode_to_vec())?;
    // The Rust client hands these to its users, and they will gain fields.
    let growing = ["GetStatusResponse", "Device", "Limits", "Usage", "Counters"];
    let builder = growing.iter().fold(tonic_prost_build::configure(), |builder, name| {
        builder.message_attribute(format!(".raycastd.v1.{name}"), "#[non_exhaustive]")
    });
    builder
        .bytes(".")
        .btree_map(".")
        .codec_path("crate::codec::Codec")
        // The daemon serves `Query` apart from the other calls.
        .generate_default_stubs(true)
        .compile_fds(descriptors)?;
    Ok(())
}
