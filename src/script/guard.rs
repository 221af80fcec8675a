//! The guard: Lua that checks each call as the script makes it.
//!
//! The script becomes a function whose parameters hide `redis` and every global that leads to it.
//! The guard goes on the script's first line of code, so flags and line numbers stay as they were.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use memchr::memmem;

use super::calls::BACK_DOORS;
use super::{Script, split_shebang};

static GUARD: LazyLock<String> = LazyLock::new(|| one_line(include_str!("guard.lua")));
static DOORS: LazyLock<String> = LazyLock::new(|| one_line(include_str!("back_doors.lua")));

impl Script {
    /// The body inside a guard. `checks` is one line of Lua that returns the error for a call that
    /// must not run. It sees the call as `...`, and the locals of `guard.lua`.
    pub fn guarded(&self, checks: &str) -> Vec<u8> {
        self.was_guarded.store(true, Relaxed);
        let (shebang, code) = split_shebang(&self.body);
        let has_door = BACK_DOORS.iter().any(|door| memmem::find(code, door.as_bytes()).is_some());
        let guard = GUARD.replace("$BACK_DOORS", if has_door { &DOORS } else { "" });
        [shebang, guard.replace("$CHECKS", checks).as_bytes(), code, b"\nend)"].concat()
    }
}

/// Lua whose comments are all whole lines, without them and without its line breaks.
pub fn one_line(lua: &str) -> String {
    let lines = lua.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with("--"));
    lines.flat_map(|line| [line, " "]).collect()
}

/// A Lua string, on one line, that holds these bytes.
pub fn quote(bytes: impl AsRef<[u8]>) -> String {
    let mut lua = String::from('"');
    for &byte in bytes.as_ref() {
        match byte {
            b' '..=b'~' if byte != b'"' && byte != b'\\' => lua.push(byte.into()),
            _ => lua += &format!("\\{byte:03}"),
        }
    }
    lua + "\""
}
