//! How many clients there may be, and what each may cost.

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::ensure;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::rules::units::{Period, Size};

/// Below this, a client that reads as fast as it can might be closed.
const SMALLEST_BUFFER: Size = Size(4 << 20);

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClientSettings {
    /// The most clients [default: what the limit on open files allows]
    pub max: Option<NonZeroUsize>,
    /// The most clients from one IP address [default: no limit]
    pub max_per_address: Option<NonZeroUsize>,
    /// The most clients of one ACL user [default: no limit]
    pub max_per_user: Option<NonZeroUsize>,
    /// What the proxy holds for a client that does not read, before it closes it [default: 128mb]
    pub buffer: Option<Size>,
    /// What it holds for all clients, before it closes the worst offender [default: 1gb]
    pub total_buffer: Option<Size>,
    /// How long a client may take to log in; 0 for no limit [default: 60s]
    pub handshake_timeout: Option<Period>,
    /// How long a client may pause in the middle of a request; 0 for no limit [default: 5m]
    pub request_timeout: Option<Period>,
    /// Requests that take longer go into the slow log; 0 for no slow log [default: 10ms]
    pub slower_than: Option<Period>,
}

#[derive(Clone, Copy)]
pub struct ClientLimits {
    pub max: usize,
    pub max_per_address: usize,
    pub max_per_user: usize,
    pub buffer: usize,
    pub total_buffer: usize,
    pub handshake_timeout: Duration,
    pub request_timeout: Duration,
    pub slower_than: Duration,
}

impl ClientSettings {
    pub(super) fn limits(&self) -> anyhow::Result<ClientLimits> {
        let count = |given: Option<NonZeroUsize>| given.map_or(usize::MAX, NonZeroUsize::get);
        let bytes = |given: Option<Size>, default, name| {
            let size = given.map_or(default, |size| size.0);
            ensure!(size >= SMALLEST_BUFFER.0, "clients.{name} must be at least {SMALLEST_BUFFER}");
            Ok(size as usize)
        };
        let period = |given: Option<Period>, default| match given.map_or(default, |it| it.0) {
            Duration::ZERO => Duration::MAX,
            period => period,
        };
        Ok(ClientLimits {
            max: count(self.max),
            max_per_address: count(self.max_per_address),
            max_per_user: count(self.max_per_user),
            buffer: bytes(self.buffer, 128 << 20, "buffer")?,
            // Room for the largest string that Redis can hold.
            total_buffer: bytes(self.total_buffer, 1 << 30, "total_buffer")?,
            handshake_timeout: period(self.handshake_timeout, Duration::from_secs(60)),
            // A client that buffers its writes leaves a request half sent while it prepares the next.
            request_timeout: period(self.request_timeout, Duration::from_secs(300)),
            slower_than: period(self.slower_than, Duration::from_millis(10)),
        })
    }
}
