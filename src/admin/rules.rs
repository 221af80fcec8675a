//! `/api/rules`: the rules in force, and how the last reload went.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use serde::Serialize;

use super::Admin;
use crate::proxy::{Attempt, Loaded};
use crate::rules::Mode;

#[derive(Serialize)]
pub(super) struct Answer {
    since: jiff::Timestamp,
    last_reload: Option<Attempt>,
    warnings: Option<String>,
    rules: Vec<Rule>,
}

#[derive(Serialize)]
struct Rule {
    name: String,
    place: String,
    mode: Mode,
    message: Option<String>,
    /// By action, since the start.
    hits: BTreeMap<String, u64>,
}

pub(super) async fn get(State(admin): State<Admin>) -> Json<Answer> {
    admin.workers.publish().await;
    let Loaded { rules, since, last_reload } = admin.services.loaded.borrow().clone();
    let hits = admin.services.metrics.hits_by_rule();
    let rule = |id| Rule {
        name: rules.name(id).into(),
        place: rules.place(id),
        mode: rules.mode(id),
        message: rules.message(id).map(String::from),
        hits: hits.get(rules.name(id)).cloned().unwrap_or_default(),
    };
    let warnings = Some(rules.warnings()).filter(|it| !it.is_empty()).map(ToString::to_string);
    Json(Answer { since, last_reload, warnings, rules: rules.ids().map(rule).collect() })
}
