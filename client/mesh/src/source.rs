//! A file's bytes, decompressed, and the format that its name claims.

use std::path::Path;

use crate::budget::Budget;
use crate::compression::COMPRESSIONS;
use crate::error::{Error, Result, cause};
use crate::text;

pub(crate) struct Source<'a> {
    pub bytes: Vec<u8>,
    /// The file's size before decompression.
    pub stored_bytes: u64,
    /// In lower case, and not counting that of a compressor.
    pub extension: String,
    pub folder: &'a Path,
}

impl<'a> Source<'a> {
    /// Runs `parse` on the file, and puts the file's name on any error.
    pub fn read<T>(path: &'a Path, parse: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let parse = |source: Self| parse(&source).map_err(|error| source.explain(error));
        Self::open(path).and_then(parse).map_err(|error| error.in_file(path))
    }

    fn open(path: &'a Path) -> Result<Self> {
        let mut bytes = std::fs::read(path)?;
        let stored_bytes = bytes.len() as u64;
        check_download(&bytes)?;
        let mut extension = extension_of(path);
        if let Some(compression) = COMPRESSIONS.iter().find(|one| one.extension == extension) {
            bytes = compression.decompress(&bytes, Budget::new(stored_bytes).limit)?;
            check_download(&bytes)?;
            extension = extension_of(&path.with_extension(""));
        }
        Ok(Self { bytes, stored_bytes, extension, folder: path.parent().unwrap_or(Path::new("")) })
    }

    pub fn unsupported(&self, expected: &str) -> Error {
        cause!("unsupported file type {:?}: the name must end in {expected}", self.extension)
    }

    /// A reader's complaint about compressed bytes would mislead.
    fn explain(&self, error: Error) -> Error {
        let found = COMPRESSIONS.iter().find(|one| self.bytes.starts_with(one.magic));
        found.map_or(error, |one| {
            cause!("this is {} data; add .{} to its name", one.name, one.extension)
        })
    }
}

fn extension_of(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Refuses what a failed download leaves in place of a file.
fn check_download(bytes: &[u8]) -> Result<()> {
    const HTML_TAGS: [&str; 6] = ["<!doctype html", "<html", "<head", "<body", "<title", "<h1"];
    let start = text::decode(&bytes[..bytes.len().min(4096)]).trim_start().to_lowercase();
    let has_tag = |tag: &str| start.starts_with('<') && start.contains(tag);
    let cause = if bytes.is_empty() {
        "the file is empty"
    } else if bytes.iter().all(|&byte| byte == 0) {
        "the file holds only zero bytes, as an unfinished download or copy does"
    } else if start.starts_with("version https://git-lfs") {
        "this is a Git LFS pointer; `git lfs pull` fetches the file"
    } else if HTML_TAGS.into_iter().any(has_tag) {
        "this is an HTML page, such as a site's error or sign-in page; download the file itself"
    } else if has_tag("<error>") {
        "this is a server's XML error page; download the file again"
    } else {
        return Ok(());
    };
    Err(Error::new(cause))
}
