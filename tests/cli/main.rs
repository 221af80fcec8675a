//! The tools around rule files, and what they take for granted about Redis.

#[path = "../support/mod.rs"]
mod support;

mod check;
mod docs;
mod doctor;
mod explain;
mod help;
mod limits;
mod redis;
mod scan;

use std::path::Path;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

struct Run {
    status: i32,
    stdout: String,
    stderr: String,
}

/// Runs the binary in `dir`.
fn run(dir: &(impl AsRef<Path> + ?Sized), args: &[&str]) -> Run {
    let output = support::redfence().current_dir(dir).args(args).output().unwrap();
    Run {
        status: output.status.code().unwrap(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

fn folder_of(files: &[(&str, &str)]) -> tempfile::TempDir {
    let dir = tempfile::TempDir::new().unwrap();
    for (name, text) in files {
        let path = dir.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    dir
}
