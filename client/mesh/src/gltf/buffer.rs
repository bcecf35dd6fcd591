//! Finds the bytes of a glTF file's buffers.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use percent_encoding::percent_decode_str;

use super::document::{Document, item};
use crate::error::{Result, cause};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub(super) struct Buffers<'a> {
    /// Each file is held once, however many buffers name it.
    contents: Vec<Cow<'a, [u8]>>,
    /// For each buffer, an index into `contents`. One that holds no geometry may be missing, so its
    /// error waits until it is used.
    places: Vec<Result<usize>>,
    pub stored_bytes: u64,
    /// The part of `stored_bytes` that lies in files of its own.
    pub file_bytes: u64,
}

impl<'a> Buffers<'a> {
    pub fn load(document: &Document, embedded: Option<&'a [u8]>, folder: &Path) -> Self {
        let mut contents = vec![Cow::from(embedded.unwrap_or_default())];
        let mut files = HashMap::new();
        let mut load = |index, uri: Option<&str>| {
            let Some(uri) = uri else {
                let place = (index == 0 && embedded.is_some()).then_some(0);
                return place.ok_or_else(|| cause!("it has no data"));
            };
            let mut keep = |bytes: Vec<u8>| {
                contents.push(bytes.into());
                contents.len() - 1
            };
            if let Some(data) = uri.strip_prefix("data:") {
                return decode(data).map(keep);
            }
            let path = locate(uri, folder)?;
            let failure = |error| cause!("{}: {error}", path.display());
            let file = files.entry(path.canonicalize().map_err(failure)?);
            file.or_insert_with(|| std::fs::read(&path).map(&mut keep).map_err(failure)).clone()
        };
        let buffers = document.buffers.iter().enumerate();
        let places = buffers.map(|(index, buffer)| load(index, buffer.uri.as_deref())).collect();
        let stored_bytes = contents.iter().map(|bytes| bytes.len() as u64).sum();
        let file_bytes = files.values().flatten().map(|&place| contents[place].len() as u64).sum();
        Self { contents, places, stored_bytes, file_bytes }
    }

    pub fn get(&self, index: usize) -> Result<&[u8]> {
        let place = item(&self.places, index, "buffer")?.clone();
        Ok(&self.contents[place.map_err(|error| error.at(format_args!("buffer {index}")))?])
    }
}

fn decode(data: &str) -> Result<Vec<u8>> {
    let (_, encoded) =
        data.split_once(";base64,").ok_or_else(|| cause!("the data URI is not base64"))?;
    BASE64.decode(encoded).map_err(|error| cause!("damaged base64: {error}"))
}

/// A model may be a stranger's, so it can name only regular files in or below its own folder.
fn locate(uri: &str, folder: &Path) -> Result<PathBuf> {
    // Exporters on Windows write its separator.
    let name = percent_decode_str(uri).decode_utf8_lossy().replace('\\', "/");
    let stays_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    if uri.contains("://") || !Path::new(&name).components().all(stays_inside) {
        return Err(cause!("{uri:?} is outside the model's folder; move it there"));
    }
    let path = folder.join(name);
    if !path.is_file() {
        return Err(cause!("{} is missing or not a regular file", path.display()));
    }
    Ok(path)
}
