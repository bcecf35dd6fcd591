//! A file's bytes, decompressed, and the format that its name claims.

use std::io::Read;
use std::path::Path;

use lzma_rust2::XzReader;

use crate::budget::Budget;
use crate::error::{Error, Result, cause};

/// Twice the dictionary of `xz -9`; a header that asks for more is refused.
const XZ_MEMORY_KIB: u32 = 128 << 10;

pub(crate) struct Source<'a> {
    pub bytes: Vec<u8>,
    /// In lower case, and not counting `.xz`.
    pub extension: String,
    pub folder: &'a Path,
}

impl<'a> Source<'a> {
    /// Runs `parse` on the file, and puts the file's name on any error.
    pub fn read<T>(path: &'a Path, parse: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        Self::open(path).and_then(|source| parse(&source)).map_err(|error| error.in_file(path))
    }

    fn open(path: &'a Path) -> Result<Self> {
        let mut bytes = std::fs::read(path)?;
        if bytes.starts_with(b"version https://git-lfs") {
            return Err(Error::new("this is a Git LFS pointer; `git lfs pull` fetches the file"));
        }
        let mut extension = extension_of(path);
        if extension == "xz" {
            bytes = decompress(&bytes, Budget::new(bytes.len() as u64).limit)?;
            extension = extension_of(&path.with_extension(""));
        }
        if bytes.is_empty() {
            return Err(Error::new("the file is empty"));
        }
        Ok(Self { bytes, extension, folder: path.parent().unwrap_or(Path::new("")) })
    }

    pub fn unsupported(&self, expected: &str) -> Error {
        cause!("unsupported file type {:?}: the name must end in {expected}", self.extension)
    }
}

fn extension_of(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn decompress(compressed: &[u8], limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let reader = XzReader::new_mem_limit(compressed, true, XZ_MEMORY_KIB);
    match reader.take(limit + 1).read_to_end(&mut bytes) {
        Ok(length) if length as u64 <= limit => Ok(bytes),
        Ok(_) => Err(cause!("it unpacks to over {limit} bytes; decompress it first")),
        Err(error) => Err(cause!("damaged xz data after {} bytes: {error}", bytes.len())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decompression_stops_at_the_limit() {
        let compressed = include_bytes!("../tests/fixtures/house.obj.xz");
        let plain = include_bytes!("../tests/fixtures/house.obj");
        assert_eq!(decompress(compressed, plain.len() as u64).unwrap(), plain);
        let error = decompress(compressed, 100).unwrap_err();
        assert_eq!(error.to_string(), "it unpacks to over 100 bytes; decompress it first");
    }
}
