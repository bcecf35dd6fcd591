//! A file's bytes, decompressed, and the format that its name claims.

use std::io::Read;
use std::path::Path;

use lzma_rust2::XzReader;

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
        let mut extension = extension_of(path);
        if extension == "xz" {
            bytes = decompress(&bytes)?;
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

fn decompress(compressed: &[u8]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match XzReader::new_mem_limit(compressed, true, XZ_MEMORY_KIB).read_to_end(&mut bytes) {
        Ok(_) => Ok(bytes),
        Err(error) => Err(cause!("damaged xz data after {} bytes: {error}", bytes.len())),
    }
}
