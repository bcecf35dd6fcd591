//! Finds the bytes of a glTF file's buffers.

use std::borrow::Cow;
use std::path::{Component, Path};

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use gltf::json::Root;
use percent_encoding::percent_decode_str;

use crate::error::{Result, cause};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub(super) fn load_all<'a>(
    root: &Root,
    embedded: Option<&'a [u8]>,
    folder: &Path,
) -> Result<Vec<Cow<'a, [u8]>>> {
    let load = |(index, buffer): (usize, &gltf::json::Buffer)| match &buffer.uri {
        Some(uri) => fetch(uri, folder)
            .map(Cow::from)
            .map_err(|error| error.at(format_args!("buffer {index}"))),
        // Any other buffer without a URI stands in for compressed data, and is empty.
        None => Ok(embedded.filter(|_| index == 0).unwrap_or_default().into()),
    };
    root.buffers.iter().enumerate().map(load).collect()
}

/// A model may be a stranger's, so it can name only regular files in or below its own folder.
fn fetch(uri: &str, folder: &Path) -> Result<Vec<u8>> {
    if let Some(data) = uri.strip_prefix("data:") {
        let (_, encoded) =
            data.split_once(";base64,").ok_or_else(|| cause!("the data URI is not base64"))?;
        return BASE64.decode(encoded).map_err(|error| cause!("damaged base64: {error}"));
    }
    let name = percent_decode_str(uri).decode_utf8_lossy();
    let stays_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    if uri.contains("://") || !Path::new(&*name).components().all(stays_inside) {
        return Err(cause!("{uri:?} is outside the model's folder; move it there"));
    }
    let path = folder.join(&*name);
    if !path.is_file() {
        return Err(cause!("{} is missing or not a regular file", path.display()));
    }
    std::fs::read(&path).map_err(|error| cause!("{}: {error}", path.display()))
}
