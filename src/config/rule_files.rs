//! Reading a rule file, or a folder of them.

use std::fs;
use std::path::{Path, PathBuf};

use super::text_file::{self, unreadable};
use crate::rules::Source;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] text_file::Error),
    #[error("{} is empty; for no rules of your own, write `extends: default`", .0.display())]
    Empty(PathBuf),
    #[error("{} holds no .yaml or .yml file", .0.display())]
    EmptyFolder(PathBuf),
}

/// No files if there is no `path`.
pub fn read_any(path: Option<&Path>) -> Result<Vec<Source>, Error> {
    path.map_or(Ok(Vec::new()), read)
}

/// The file at `path` or, for a folder, its YAML files in name order.
pub fn read(path: &Path) -> Result<Vec<Source>, Error> {
    if !path.is_dir() {
        return Ok(vec![read_file(path)?]);
    }
    let entries = fs::read_dir(path).and_then(|entries| entries.map(|it| Ok(it?.path())).collect());
    let mut files: Vec<PathBuf> = entries.map_err(unreadable(path))?;
    files.retain(|file| is_rule_file(file));
    files.sort();
    if files.is_empty() {
        return Err(Error::EmptyFolder(path.into()));
    }
    files.iter().map(|file| read_file(file)).collect()
}

/// Hidden names are editors' lock files, and the `..data` folders of a Kubernetes ConfigMap.
fn is_rule_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    !name.starts_with('.') && (name.ends_with(".yaml") || name.ends_with(".yml")) && !path.is_dir()
}

fn read_file(path: &Path) -> Result<Source, Error> {
    let text = text_file::read(path)?;
    if text.trim().is_empty() {
        return Err(Error::Empty(path.into()));
    }
    Ok(Source { name: path.display().to_string(), text })
}
