//! The ZIP archive of a 3MF file, whose entries are called parts.

use std::collections::HashMap;
use std::io::{Cursor, Read};

use percent_encoding::percent_decode_str;
use zip::ZipArchive;

use super::xml::{self, Element};
use crate::budget::Budget;
use crate::error::{Error, Result, cause};

pub(super) struct Package<'a> {
    archive: ZipArchive<Cursor<&'a [u8]>>,
    /// Each part's number, by its [`key`].
    numbers: HashMap<String, usize>,
    budget: &'a Budget,
}

impl<'a> Package<'a> {
    pub fn open(bytes: &'a [u8], budget: &'a Budget) -> Result<Self> {
        let archive = ZipArchive::new(Cursor::new(bytes))
            .map_err(|error| cause!("truncated, or not a ZIP archive as a 3MF file is: {error}"))?;
        let numbers = archive.file_names().map(key).zip(0..).collect();
        Ok(Self { archive, numbers, budget })
    }

    pub fn find(&self, name: &str) -> Result<usize> {
        self.numbers.get(&key(name)).copied().ok_or_else(|| cause!("there is no part {name:?}"))
    }

    pub fn name(&self, part: usize) -> &str {
        self.archive.name_for_index(part).unwrap_or_default()
    }

    /// The model part that holds the build.
    pub fn root(&mut self) -> Result<usize> {
        let mut root = None;
        self.each_element(self.find("_rels/.rels")?, |package, element| {
            if element.get("Type").is_some_and(|kind| kind.ends_with("/3dmodel")) {
                root = Some(package.find(element.require("Target")?)?);
            }
            Ok(())
        })?;
        root.ok_or_else(|| cause!("_rels/.rels names no 3D model"))
    }

    pub fn each_element(
        &mut self,
        part: usize,
        mut visit: impl FnMut(&Self, &Element) -> Result<()>,
    ) -> Result<()> {
        let bytes = self.unpack(part);
        let done =
            bytes.and_then(|bytes| xml::each_element(&bytes, |element| visit(self, element)));
        // The name comes from the file, so it is cleaned like a cause.
        done.map_err(|error| error.at(Error::new(self.name(part))))
    }

    fn unpack(&mut self, part: usize) -> Result<Vec<u8>> {
        let entry =
            self.archive.by_index(part).map_err(|error| cause!("cannot unpack it: {error}"))?;
        let (size, mut bytes) = (entry.size(), Vec::new());
        self.budget.spend(size, 1)?;
        match entry.take(size + 1).read_to_end(&mut bytes) {
            Ok(length) if length as u64 <= size => Ok(bytes),
            Ok(_) => {
                Err(cause!("damaged: it unpacks to more than the {size} bytes that it claims"))
            }
            Err(error) => Err(cause!("damaged after {} bytes: {error}", bytes.len())),
        }
    }
}

/// Part names are URIs from the archive's top, and their case does not matter.
fn key(name: &str) -> String {
    let name = percent_decode_str(name).decode_utf8_lossy().replace('\\', "/");
    name.trim_start_matches("./").trim_start_matches('/').to_lowercase()
}
