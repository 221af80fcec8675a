//! Tables of medians, and targets met or missed.

use std::fmt;

/// A column for each subject and a row for each figure. NaN is a figure that does not apply.
pub struct Medians {
    subjects: Vec<String>,
    rows: Vec<(&'static str, Vec<f64>)>,
}

impl Medians {
    pub fn new<'a, const N: usize>(
        subjects: impl Iterator<Item = &'a str>,
        figures: [&'static str; N],
        samples: &[Vec<[f64; N]>],
    ) -> Self {
        let row = |index: usize| {
            let median = |rounds: &Vec<[f64; N]>| {
                quantile(&mut rounds.iter().map(|round| round[index]).collect::<Vec<_>>(), 0.5)
            };
            (figures[index], samples.iter().map(median).collect())
        };
        Self { subjects: subjects.map(str::to_owned).collect(), rows: (0..N).map(row).collect() }
    }

    /// NaN if the subject was not measured.
    pub fn get(&self, figure: &str, subject: &str) -> f64 {
        let (_, row) = self.rows.iter().find(|(name, _)| *name == figure).expect("a known figure");
        self.subjects.iter().position(|name| name == subject).map_or(f64::NAN, |column| row[column])
    }

    pub fn ratio(&self, figure: &str, over: &str, under: &str) -> f64 {
        self.get(figure, over) / self.get(figure, under)
    }
}

impl fmt::Display for Medians {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.subjects.iter().map(String::len).max().unwrap_or(0).max(10) + 2;
        write!(f, "  {:26}", "")?;
        self.subjects.iter().try_for_each(|name| write!(f, "{name:>width$}"))?;
        for (figure, row) in &self.rows {
            write!(f, "\n  {figure:26}")?;
            row.iter().try_for_each(|value| write!(f, "{:>width$}", number(*value)))?;
        }
        writeln!(f)
    }
}

pub fn quantile(values: &mut [f64], fraction: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() as f64 * fraction) as usize).min(values.len() - 1)]
}

pub fn at_least(target: f64, what: &str, value: f64) {
    verdict(what, value, value >= target, &format!("at least {target}"));
}

pub fn at_most(target: f64, what: &str, value: f64) {
    verdict(what, value, value <= target, &format!("at most {target}"));
}

fn verdict(what: &str, value: f64, met: bool, target: &str) {
    let word = match met {
        true => "met",
        false if value.is_nan() => "not run",
        false => "MISSED",
    };
    println!("  {word:8}{what}: {} ({target})", number(value));
}

fn number(value: f64) -> String {
    match value {
        100.0.. => format!("{value:.0}"),
        1.0.. => format!("{value:.2}"),
        0.0.. => format!("{value:.3}"),
        _ => "-".to_owned(),
    }
}
