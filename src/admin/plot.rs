//! Draws lines over time as SVG. The colours read on a light page and on a dark one.

use plotters::prelude::*;
use serde::Serialize;

pub(super) const HEIGHT: u32 = 132;
/// From the picture's edges to the start and the end of the time axis.
pub(super) const MARGINS: (u32, u32) = (58, 14);
const GREY: RGBColor = RGBColor(0x7a, 0x82, 0x8e);

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Unit {
    PerSecond,
    Seconds,
    Bytes,
}

impl Unit {
    /// Each is a size and its symbol, the smallest first.
    fn multiples(self) -> &'static [(f64, &'static str)] {
        match self {
            Self::PerSecond => &[(1.0, ""), (1e3, "k"), (1e6, "M")],
            Self::Seconds => &[(1e-6, " µs"), (1e-3, " ms"), (1.0, " s")],
            Self::Bytes => &[(1024.0, " KB"), (1048576.0, " MB"), (1073741824.0, " GB")],
        }
    }
}

pub(super) struct Line {
    pub colour: RGBColor,
    /// One for each age. `None` leaves a gap.
    pub values: Vec<Option<f64>>,
}

/// `ages` are in seconds. The first line is the main one, and is filled.
pub(super) fn draw(
    lines: &[Line],
    ages: &[f64],
    unit: Unit,
    (width, minutes): (u32, u32),
) -> anyhow::Result<String> {
    let highest = lines.iter().flat_map(|line| &line.values).flatten().fold(0.0, |a, b| b.max(a));
    let multiples = unit.multiples();
    let &(size, symbol) = multiples.iter().rfind(|it| it.0 <= highest).unwrap_or(&multiples[0]);

    let mut svg = String::new();
    let picture = SVGBackend::with_string(&mut svg, (width, HEIGHT)).into_drawing_area();
    let mut chart = ChartBuilder::on(&picture)
        .margin_top(8)
        .margin_right(MARGINS.1)
        .y_label_area_size(MARGINS.0)
        .x_label_area_size(22)
        .build_cartesian_2d(-f64::from(minutes)..0.0, 0.0..(highest / size * 1.15).max(1.0))?;
    let mut mesh = chart.configure_mesh();
    mesh.disable_x_mesh()
        .max_light_lines(0)
        .bold_line_style(GREY.mix(0.2))
        .axis_style(TRANSPARENT)
        .label_style(("system-ui, sans-serif", 14, &GREY));
    mesh.x_labels(4)
        .x_label_formatter(&|&minutes| match (-minutes * 60.0).round() as u32 {
            0 => "now".into(),
            seconds if seconds % 60 == 0 => format!("−{} min", seconds / 60),
            seconds => format!("−{seconds} s"),
        })
        .y_labels(4)
        .y_label_formatter(&|&value| match (value * 10.0).round() / 10.0 {
            0.0 => "0".into(),
            value => format!("{value}{symbol}"),
        })
        .draw()?;

    for (index, line) in lines.iter().enumerate().rev() {
        let points =
            ages.iter().zip(&line.values).map(|(age, value)| Some((-age / 60.0, (*value)? / size)));
        let fill = line.colour.mix(if index == 0 { 0.12 } else { 0.0 });
        for run in points.collect::<Vec<_>>().split(Option::is_none) {
            let run = || run.iter().flatten().copied();
            match run().collect::<Vec<_>>()[..] {
                [] => continue,
                [point] => chart.draw_series([Circle::new(point, 2, line.colour.filled())])?,
                _ => chart.draw_series(
                    AreaSeries::new(run(), 0.0, fill).border_style(line.colour.stroke_width(2)),
                )?,
            };
        }
    }
    picture.present()?;
    drop((chart, picture));
    Ok(svg)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A panic would end the whole proxy.
    #[test]
    fn any_history_can_be_drawn() {
        let mut random = fastrand::Rng::with_seed(7);
        for round in 0..300 {
            let ages: Vec<_> = (0..random.u32(..30)).rev().map(|age| f64::from(2 * age)).collect();
            let highest = [0.0, 1e-9, 1e-3, 1.0, 1e4, 2e19][round % 6];
            let values = ages.iter().map(|_| (random.u8(..4) > 0).then(|| random.f64() * highest));
            let line = Line { colour: GREY, values: values.collect() };
            let unit = [Unit::PerSecond, Unit::Seconds, Unit::Bytes][random.usize(..3)];
            let svg = draw(&[line], &ages, unit, (random.u32(200..=2000), 1)).unwrap();
            assert!(svg.starts_with("<svg") && svg.trim_end().ends_with("</svg>"), "{svg}");
            assert!(!svg.contains("NaN"), "{svg}");
        }
    }
}
