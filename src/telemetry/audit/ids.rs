//! Keys that are an id and nothing else. Their usual pattern, a lone star, would cover every key.

struct Shape {
    has: fn(&[u8]) -> bool,
    glob: &'static str,
    /// Says what a glob cannot.
    regex: &'static str,
}

const SHAPES: [Shape; 3] = [
    Shape { has: |key| key.iter().all(u8::is_ascii_digit), glob: "[0-9]*", regex: "^[0-9]+$" },
    Shape {
        has: |key| key.iter().all(|byte| byte.is_ascii_hexdigit() || b"-.".contains(byte)),
        glob: "[0-9a-fA-F.\\-]*",
        regex: "^[-.0-9a-fA-F]+$",
    },
    Shape { has: |key| !key.contains(&b':'), glob: "[^:]*", regex: "^[^:]+$" },
];

/// The narrowest glob for a key that is not empty.
pub(super) fn glob(key: &[u8]) -> &'static str {
    SHAPES.iter().find(|shape| (shape.has)(key)).map_or("*", |shape| shape.glob)
}

/// The expression that the keys behind one of those globs match.
pub(super) fn regex(glob: &str) -> Option<&'static str> {
    SHAPES.iter().find(|shape| shape.glob == glob).map(|shape| shape.regex)
}
