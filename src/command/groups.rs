//! The families of commands that a rule can name with `@`.

bitflags::bitflags! {
    /// Redis's ACL categories, less those that say nothing of risk. `ADMIN` also holds the
    /// commands that wipe or move data wholesale.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Groups: u32 {
        const READ = 1;
        const WRITE = 1 << 1;
        const ADMIN = 1 << 2;
        const BLOCKING = 1 << 3;
        const KEYSPACE = 1 << 4;
        const STRING = 1 << 5;
        const BITMAP = 1 << 6;
        const HASH = 1 << 7;
        const LIST = 1 << 8;
        const SET = 1 << 9;
        const SORTEDSET = 1 << 10;
        const STREAM = 1 << 11;
        const GEO = 1 << 12;
        const HYPERLOGLOG = 1 << 13;
        const ARRAY = 1 << 14;
        const PUBSUB = 1 << 15;
        const SCRIPTING = 1 << 16;
        /// Names that neither the table nor the server lists.
        const UNKNOWN = 1 << 17;
    }
}

impl Groups {
    /// The group written as `@name`, in any case.
    pub fn named(word: &str) -> Option<Self> {
        Self::from_name(&word.strip_prefix('@')?.to_ascii_uppercase())
    }

    /// Each group of the set, as `@name`.
    pub fn names(self) -> impl Iterator<Item = String> {
        self.iter_names().map(|(name, _)| format!("@{}", name.to_ascii_lowercase()))
    }
}
