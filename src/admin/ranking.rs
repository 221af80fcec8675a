//! What the routes about traffic have in common.

use std::net::IpAddr;

use serde::Serialize;

use crate::keyspace::Row;

pub(super) const ROWS: usize = 50;
const CLIENTS: usize = 5;

/// One of the clients that are most responsible for a row.
#[derive(Serialize)]
pub(super) struct Client {
    address: IpAddr,
    user: String,
    name: String,
    /// From 0 to 1.
    share: f64,
}

pub(super) fn clients(row: &Row) -> Vec<Client> {
    let total: f64 = row.clients.iter().map(|(_, score)| score).sum();
    let active = row.clients.iter().filter(|(_, score)| *score > 0.0).take(CLIENTS);
    active
        .map(|(who, score)| Client {
            address: who.address,
            user: who.user.clone(),
            name: who.name.clone(),
            share: (100.0 * score / total).round() / 100.0,
        })
        .collect()
}

#[derive(Serialize)]
pub(super) struct Load {
    db: u32,
    calls: u64,
    bytes: u64,
    clients: Vec<Client>,
}

impl Load {
    pub(super) fn of(row: &Row) -> Self {
        Self {
            db: row.db,
            calls: row.calls.round() as u64,
            bytes: row.bytes.round() as u64,
            clients: clients(row),
        }
    }
}
