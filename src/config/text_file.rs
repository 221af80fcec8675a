//! Reading a file that an operator has named, which by mistake may be any file.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// Room for some 50,000 rules.
const MAX_SIZE: u64 = 8 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{} is not UTF-8 text; save it in that encoding", .0.display())]
    NotText(PathBuf),
    #[error("{} is over {} MiB", .0.display(), MAX_SIZE >> 20)]
    TooLarge(PathBuf),
}

pub fn read(path: &Path) -> Result<String, Error> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_SIZE + 1).read_to_end(&mut bytes))
        .map_err(unreadable(path))?;
    if bytes.len() as u64 > MAX_SIZE {
        return Err(Error::TooLarge(path.into()));
    }
    String::from_utf8(bytes).map_err(|_| Error::NotText(path.into()))
}

pub(super) fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Unreadable { path: path.into(), cause }
}
