//! The highest scorers among any number of names, in fixed memory.
//!
//! This is filtered space saving. A name without a row adds its score to a counter that it shares
//! with others, and gets a row once that counter beats the rows that were last dropped. A row
//! shows only what was seen while it existed, so sharing a counter inflates nothing.

use std::net::IpAddr;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::printable;
use crate::rules::Caller;

/// With twice as many rows, the lower half is dropped.
const ROWS: usize = 128;
const COUNTERS: usize = 4096;
const CLIENTS_PER_ROW: usize = 8;
/// A row that has faded to this share of its best score is forgotten.
const FORGOTTEN: f64 = 0.01;

#[derive(Clone, Default)]
pub struct Row {
    pub db: u32,
    pub name: String,
    pub calls: f64,
    pub bytes: f64,
    pub elements: Option<u64>,
    pub score: f64,
    /// With the score of each.
    pub clients: SmallVec<[(Who, f64); 1]>,
    /// What its counter held before it got the row.
    inherited: f64,
    best: f64,
}

/// An application, as far as it can be told from others. Its connections are many.
#[derive(Clone)]
pub struct Who {
    id: u64,
    pub address: IpAddr,
    pub user: String,
    pub name: String,
}

/// A name, and the client that used it. Each id is a hash.
pub struct Sighting<'a> {
    pub id: u64,
    pub name: &'a [u8],
    pub caller: &'a Caller<'a>,
    pub caller_id: u64,
}

#[derive(Clone, Default)]
pub struct Rows(HashMap<u64, Row>);

pub struct Top {
    pub rows: Rows,
    counters: Vec<f32>,
    floor: f64,
}

impl Default for Top {
    fn default() -> Self {
        Self { rows: Rows::default(), counters: vec![0.0; COUNTERS], floor: 0.0 }
    }
}

impl Top {
    /// For scores that add up. Gives the row, if the name has or earns one.
    pub fn add(&mut self, sighting: &Sighting, score: f64) -> Option<&mut Row> {
        let mut inherited = 0.0;
        if !self.rows.0.contains_key(&sighting.id) {
            let counter = &mut self.counters[sighting.id as usize % COUNTERS];
            inherited = (*counter).into();
            if inherited + score <= self.floor {
                *counter += score as f32;
                return None;
            }
        }
        let row = self.row(sighting, inherited);
        row.score += score;
        row.credit(sighting, score);
        Some(row)
    }

    /// For scores of which the highest counts.
    pub fn raise(&mut self, sighting: &Sighting, score: f64) -> Option<&mut Row> {
        (score > self.floor).then_some(())?;
        let row = self.row(sighting, 0.0);
        row.score = row.score.max(score);
        row.credit(sighting, score);
        Some(row)
    }

    fn row(&mut self, sighting: &Sighting, inherited: f64) -> &mut Row {
        if self.rows.0.len() >= 2 * ROWS {
            self.drop_lower_half();
        }
        self.rows.0.entry(sighting.id).or_insert_with(|| Row {
            db: sighting.caller.db,
            name: printable(sighting.name),
            inherited,
            ..Row::default()
        })
    }

    fn drop_lower_half(&mut self) {
        let mut ranks: Vec<_> =
            self.rows.0.iter().map(|(&id, it)| (it.score + it.inherited, id)).collect();
        let (lower, ..) = ranks.select_nth_unstable_by(ROWS, |a, b| a.0.total_cmp(&b.0));
        for &mut (rank, id) in lower {
            self.rows.0.remove(&id);
            let counter = &mut self.counters[id as usize % COUNTERS];
            (*counter, self.floor) = (counter.max(rank as f32), self.floor.max(rank));
        }
    }

    /// Fades the scores. The calls and bytes of each row fade by `tallies`.
    pub fn fade(&mut self, scores: f64, tallies: f64) {
        self.floor *= scores;
        self.counters.iter_mut().for_each(|counter| *counter *= scores as f32);
        self.rows.0.retain(|_, row| {
            row.best = row.best.max(row.score);
            (row.score, row.inherited) = (row.score * scores, row.inherited * scores);
            (row.calls, row.bytes) = (row.calls * tallies, row.bytes * tallies);
            row.clients.iter_mut().for_each(|(_, score)| *score *= scores);
            row.score > row.best * FORGOTTEN || row.calls >= 1.0
        });
    }
}

impl Row {
    /// A newcomer takes the place of the least active client, and its score with it.
    fn credit(&mut self, sighting: &Sighting, score: f64) {
        if let Some(known) = self.clients.iter_mut().find(|(who, _)| who.id == sighting.caller_id) {
            return known.1 += score;
        }
        let Caller { address, user, name, .. } = *sighting.caller;
        let who =
            Who { id: sighting.caller_id, address, user: printable(user), name: printable(name) };
        let is_full = self.clients.len() == CLIENTS_PER_ROW;
        match self.clients.iter_mut().filter(|_| is_full).min_by(|a, b| a.1.total_cmp(&b.1)) {
            Some(least) => *least = (who, least.1 + score),
            None => self.clients.push((who, score)),
        }
    }
}

impl Rows {
    /// Takes in another worker's rows. `combine` makes one figure of two.
    pub fn merge(&mut self, other: Self, combine: fn(f64, f64) -> f64) {
        for (id, theirs) in other.0 {
            let Some(row) = self.0.get_mut(&id) else {
                self.0.insert(id, theirs);
                continue;
            };
            (row.calls, row.bytes) =
                (combine(row.calls, theirs.calls), combine(row.bytes, theirs.bytes));
            (row.score, row.elements) =
                (combine(row.score, theirs.score), row.elements.max(theirs.elements));
            for (who, score) in theirs.clients {
                match row.clients.iter_mut().find(|(known, _)| known.id == who.id) {
                    Some(known) => known.1 += score,
                    None => row.clients.push((who, score)),
                }
            }
        }
    }

    /// The best rows, each with its most active clients first.
    pub fn best(self, count: usize) -> Vec<Row> {
        let mut rows: Vec<_> = self.0.into_values().filter(|row| row.score > 0.0).collect();
        rows.sort_by(|a, b| b.score.total_cmp(&a.score));
        rows.truncate(count);
        rows.iter_mut().for_each(|row| row.clients.sort_by(|a, b| b.1.total_cmp(&a.1)));
        rows
    }
}
