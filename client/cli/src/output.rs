//! Output files, which appear whole or not at all.

use std::{
    fs::{self, File, Permissions},
    io::BufWriter,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use tempfile::NamedTempFile;

pub struct Output {
    pub path: PathBuf,
    /// In lower case.
    pub extension: &'static str,
}

impl Output {
    /// Checks, before any work is done, that the file has one of `extensions` and can be written.
    pub fn new(path: &Path, extensions: &[&'static str]) -> Result<Self> {
        let given = path.extension().unwrap_or_default();
        let Some(extension) = extensions.iter().find(|known| given.eq_ignore_ascii_case(known))
        else {
            bail!(
                "{}: the output's name must end in .{}",
                path.display(),
                extensions.join(" or .")
            );
        };
        ensure!(!path.is_dir(), "cannot write {}: it is a folder", path.display());
        let output = Self { path: path.to_owned(), extension };
        tempfile::tempfile_in(output.folder())
            .map_err(|error| io_cause(&error))
            .with_context(|| output.failure())?;
        Ok(output)
    }

    /// Writes a file beside the output, and renames it once it is complete.
    pub fn write(&self, contents: impl FnOnce(&mut BufWriter<&File>) -> Result<()>) -> Result<()> {
        let attempt = || -> Result<()> {
            let draft = self.draft()?;
            let mut writer = BufWriter::new(draft.as_file());
            contents(&mut writer)?;
            writer.into_inner().map_err(|error| error.into_error())?.sync_all()?;
            draft.persist(self.target())?;
            Ok(())
        };
        attempt().with_context(|| self.failure())
    }

    /// The file itself, where the path is a link to it.
    fn target(&self) -> PathBuf {
        fs::canonicalize(&self.path).unwrap_or_else(|_| Path::new(".").join(&self.path))
    }

    fn folder(&self) -> PathBuf {
        self.target().with_file_name("")
    }

    fn draft(&self) -> std::io::Result<NamedTempFile> {
        let existing = fs::metadata(&self.path).map(|metadata| metadata.permissions());
        let permissions = existing.unwrap_or_else(|_| Permissions::from_mode(0o666));
        tempfile::Builder::new()
            .prefix(".raycast")
            .permissions(permissions)
            .tempfile_in(self.folder())
    }

    fn failure(&self) -> String {
        format!("cannot write {}", self.path.display())
    }
}

/// An error without the name of the temporary file that met it.
fn io_cause(error: &std::io::Error) -> std::io::Error {
    error.kind().into()
}
