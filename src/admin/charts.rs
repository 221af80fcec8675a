//! `/api/charts`: the history, as numbers and as pictures. It takes `width=PIXELS`.

use std::ops::RangeInclusive;
use std::time::Instant;

use axum::Json;
use axum::extract::{RawQuery, State};
use axum::http::StatusCode;
use plotters::style::RGBColor;
use serde::Serialize;

use super::Admin;
use super::history::{KEPT, Sample};
use super::plot::{HEIGHT, Line, MARGINS, Unit, draw};

const WIDTHS: RangeInclusive<u32> = 200..=2000;
const DEFAULT_WIDTH: u32 = 600;
/// The time axis is the shortest of these that holds the history, or else all that is kept.
const MINUTES: [u32; 4] = [1, 2, 5, 10];

const BLUE: RGBColor = RGBColor(0x3b, 0x82, 0xf6);
const TEAL: RGBColor = RGBColor(0x14, 0xa8, 0x98);
const RED: RGBColor = RGBColor(0xe5, 0x48, 0x4d);
const AMBER: RGBColor = RGBColor(0xe0, 0x96, 0x1a);

type Measure = (&'static str, RGBColor, fn(&Sample) -> Option<f64>);

const CHARTS: [(&str, Unit, [Measure; 2]); 4] = [
    (
        "Traffic",
        Unit::PerSecond,
        [
            ("commands", BLUE, |it| Some(it.commands / it.seconds)),
            ("from the cache", TEAL, |it| Some(it.cached? / it.seconds)),
        ],
    ),
    (
        "Refusals",
        Unit::PerSecond,
        [
            ("refused", RED, |it| Some(it.refused / it.seconds)),
            ("would refuse", AMBER, |it| Some(it.would_refuse / it.seconds)),
        ],
    ),
    ("Latency", Unit::Seconds, [("p99", BLUE, |it| it.p99), ("median", TEAL, |it| it.median)]),
    (
        "Memory",
        Unit::Bytes,
        [("used", BLUE, |it| it.memory_used), ("maxmemory", AMBER, |it| it.memory_limit)],
    ),
];

#[derive(Serialize)]
pub(super) struct Answer {
    width: u32,
    height: u32,
    /// Of each sample: how many seconds ago it was taken, and where the pictures have it.
    ages: Vec<f64>,
    positions: Vec<f64>,
    charts: Vec<Chart>,
}

#[derive(Serialize)]
struct Chart {
    title: &'static str,
    unit: Unit,
    series: Vec<Series>,
    svg: String,
}

#[derive(Serialize)]
struct Series {
    name: &'static str,
    colour: String,
    values: Vec<Option<f64>>,
}

pub(super) async fn get(
    State(admin): State<Admin>,
    RawQuery(query): RawQuery,
) -> Result<Json<Answer>, (StatusCode, String)> {
    let width = query.map_or(Some(DEFAULT_WIDTH), |it| it.strip_prefix("width=")?.parse().ok());
    let width = width.filter(|width| WIDTHS.contains(width)).ok_or_else(|| {
        let (least, most) = WIDTHS.into_inner();
        (StatusCode::BAD_REQUEST, format!("expected width=PIXELS, from {least} to {most}\n"))
    })?;
    let history = admin.history.borrow().clone();
    let newest = history.back().map_or_else(Instant::now, |sample| sample.ended);
    let ages: Vec<_> = history.iter().map(|sample| (newest - sample.ended).as_secs_f64()).collect();
    let holds_all = |minutes: &u32| ages.iter().all(|&age| age <= f64::from(minutes * 60));
    let minutes = MINUTES.into_iter().find(holds_all).unwrap_or(KEPT.as_secs() as u32 / 60);

    let chart = |(title, unit, measures): (_, _, [Measure; 2])| {
        let lines = measures.map(|(_, colour, measure)| Line {
            colour,
            values: history.iter().map(measure).collect(),
        });
        let svg = draw(&lines, &ages, unit, (width, minutes))?;
        let series =
            measures.into_iter().zip(lines).map(|((name, ..), Line { colour, values })| Series {
                name,
                colour: format!("#{:02x}{:02x}{:02x}", colour.0, colour.1, colour.2),
                values,
            });
        anyhow::Ok(Chart { title, unit, series: series.collect(), svg })
    };
    let charts = CHARTS.into_iter().map(chart).collect::<Result<_, _>>();
    let charts = charts.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;

    let (end, length) = (f64::from(width - MARGINS.1), f64::from(width - MARGINS.0 - MARGINS.1));
    let positions = ages.iter().map(|age| (end - length * age / f64::from(minutes * 60)).round());
    Ok(Json(Answer { width, height: HEIGHT, positions: positions.collect(), ages, charts }))
}
