//! Output files, which appear whole or not at all.

use std::{
    fs::{self, File, Permissions},
    io::{self, BufWriter},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;
use tokio::task::spawn_blocking;

use crate::parse::Misuse;

pub struct Output {
    pub path: PathBuf,
    /// In lower case.
    pub extension: &'static str,
}

impl Output {
    /// Checks, before any work is done, that the file has one of `extensions`, is none of `inputs`
    /// and can be written.
    pub fn new(path: &Path, extensions: &[&'static str], inputs: &[&Path]) -> Result<Self> {
        let name = path.display();
        let given = path.extension().unwrap_or_default();
        let Some(extension) = extensions.iter().find(|known| given.eq_ignore_ascii_case(known))
        else {
            let known = extensions.join(" or .");
            return Err(Misuse(format!("{name}: the output's name must end in .{known}")).into());
        };
        let output = Self { path: path.to_owned(), extension };
        if let Ok(existing) = fs::metadata(path) {
            ensure!(existing.is_file(), "cannot write {name}: it is not a regular file");
            let mut inputs = inputs.iter().filter_map(|input| fs::metadata(input).ok());
            ensure!(
                !inputs.any(|input| (input.dev(), input.ino()) == (existing.dev(), existing.ino())),
                Misuse(format!("{name} is an input too; give the output another name"))
            );
        }
        let folder = output.folder();
        ensure!(folder.is_dir(), "cannot write {name}: there is no folder {}", folder.display());
        output.draft().with_context(|| output.failure())?;
        Ok(output)
    }

    /// Writes a file beside the output, and renames it once it is complete. Another thread writes,
    /// so that Ctrl-C is heard meanwhile and removes the draft.
    pub async fn write(
        &self,
        contents: impl FnOnce(&mut BufWriter<File>) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let attempt = async {
            let (file, draft) = self.draft()?.into_parts();
            let fill = || -> Result<()> {
                let mut writer = BufWriter::new(file);
                contents(&mut writer)?;
                Ok(writer.into_inner().map_err(|error| error.into_error())?.sync_all()?)
            };
            spawn_blocking(fill).await??;
            anyhow::Ok(draft.persist(self.target()).map_err(|failure| failure.error)?)
        };
        attempt.await.with_context(|| self.failure())
    }

    /// The file itself, where the path is a link to it.
    fn target(&self) -> PathBuf {
        fs::canonicalize(&self.path).unwrap_or_else(|_| Path::new(".").join(&self.path))
    }

    fn folder(&self) -> PathBuf {
        self.target().with_file_name("")
    }

    fn draft(&self) -> io::Result<NamedTempFile> {
        let existing = fs::metadata(&self.path).map(|metadata| metadata.permissions());
        let permissions = existing.unwrap_or_else(|_| Permissions::from_mode(0o666));
        let draft = tempfile::Builder::new()
            .prefix(".raycast")
            .permissions(permissions)
            .tempfile_in(self.folder());
        // The draft's name would mean nothing to the user.
        draft.map_err(|error| error.kind().into())
    }

    fn failure(&self) -> String {
        format!("cannot write {}", self.path.display())
    }
}

#[cfg(test)]
mod tests {
    use std::{io::Write, sync::mpsc};

    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn a_write_that_fails_or_is_interrupted_leaves_only_the_old_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out.csv");
        fs::write(&path, "old").unwrap();
        let output = Output::new(&path, &["csv"], &[]).unwrap();
        let state = || (fs::read_to_string(&path).unwrap(), fs::read_dir(&folder).unwrap().count());

        let failed = output.write(|file| {
            file.write_all(b"half")?;
            anyhow::bail!("no space")
        });
        assert!(format!("{:#}", failed.await.unwrap_err()).ends_with("out.csv: no space"));
        assert_eq!(state(), ("old".into(), 1));

        let (started, has_started) = oneshot::channel();
        let (_release, released) = mpsc::channel::<()>();
        let midway = async {
            has_started.await.unwrap();
            state()
        };
        tokio::select! {
            _ = output.write(move |_| {
                started.send(()).unwrap();
                Ok(released.recv()?)
            }) => panic!("the write cannot end"),
            state = midway => assert_eq!(state, ("old".into(), 2)),
        }
        assert_eq!(state(), ("old".into(), 1));
    }
}
