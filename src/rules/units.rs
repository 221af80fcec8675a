//! Sizes, counts and periods, as people write them.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

/// A number of bytes. As in redis.conf, `1k` is 1,000 and `1kb` is 1,024.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Size(pub u64);

/// A length of time, such as `500ms`, `60s` or `1h 30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Period(pub Duration);

/// A share, such as `90%`.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Percent(pub f64);

impl FromStr for Percent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.trim().strip_suffix('%').and_then(|number| number.trim().parse().ok());
        let number = number.filter(|number: &f64| number.is_finite() && *number >= 0.0);
        number.map(Self).ok_or_else(|| format!("`{text}` is not a percentage; write it like 90%"))
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("`{text}` is not a size; write it like 512, 10kb or 1.5mb");
        let lower = text.trim().to_ascii_lowercase();
        let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
        let unit: u64 = match unit {
            "" | "b" | "byte" | "bytes" => 1,
            "k" => 1_000,
            "m" => 1_000_000,
            "g" => 1_000_000_000,
            "kb" | "kib" => 1 << 10,
            "mb" | "mib" => 1 << 20,
            "gb" | "gib" => 1 << 30,
            _ => return Err(invalid()),
        };
        let bytes = match number.trim_end().split_once('.') {
            None => count(number).ok().and_then(|number| number.checked_mul(unit)),
            // `10.000` is ten thousand to half the world, so only a unit takes a fraction.
            Some((whole, fraction)) if unit > 1 => scale(whole, fraction, unit),
            Some(_) => None,
        };
        bytes.map(Self).ok_or_else(invalid)
    }
}

fn scale(whole: &str, fraction: &str, unit: u64) -> Option<u64> {
    let digits: u64 = format!("{whole}{fraction}").parse().ok()?;
    Some(digits.checked_mul(unit)? / 10_u64.checked_pow(fraction.len() as u32)?)
}

/// A whole number, with or without underscores.
pub(super) fn count(text: &str) -> Result<u64, String> {
    let digits = text.trim().replace('_', "");
    digits
        .parse()
        .map_err(|_| format!("`{text}` is not a whole number; write it like 5000 or 5_000"))
}

impl fmt::Display for Size {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let units = [(1 << 30, "gb"), (1 << 20, "mb"), (1 << 10, "kb")];
        match units.iter().find(|(unit, _)| self.0 > 0 && self.0.is_multiple_of(*unit)) {
            Some((unit, name)) => write!(out, "{}{name}", self.0 / unit),
            None => write!(out, "{} bytes", self.0),
        }
    }
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_ascii_lowercase();
        let span: Option<Span> = if lower == "0" { Some(Span::new()) } else { lower.parse().ok() };
        span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
            .and_then(|duration| duration.try_into().ok())
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not a period; write it like 500ms, 60s or 1h"))
    }
}

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl JsonSchema for Size {
    fn schema_name() -> Cow<'static, str> {
        "Size".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "integer"], "examples": ["10kb", "16mb"] })
    }
}

impl JsonSchema for Period {
    fn schema_name() -> Cow<'static, str> {
        "Period".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "integer"], "examples": ["500ms", "60s", "1h"] })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_as_in_redis_conf() {
        for text in ["10kb", "10 KB", "10KiB", "10_240", "10240 B", "10.0kb", "10\u{a0}kb"] {
            assert_eq!(text.parse(), Ok(Size(10_240)), "{text}");
        }
        assert_eq!("10k".parse(), Ok(Size(10_000)));
        assert_eq!("1.5mb".parse(), Ok(Size(3 << 19)));
        for text in ["", "kb", "-1", "1,5mb", "10.000", "1e3", "10 kbit", "99999999999999gb"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_period_needs_its_unit() {
        for (text, millis) in [("500ms", 500), ("1.5 S", 1500), ("1h 30m", 5_400_000), ("0", 0)] {
            assert_eq!(text.parse(), Ok(Period(Duration::from_millis(millis))), "{text}");
        }
        assert_eq!("1d".parse(), Ok(Period(Duration::from_secs(86_400))));
        for text in ["", "60", "-1s", "1 month"] {
            assert!(text.parse::<Period>().is_err(), "{text}");
        }
    }
}
