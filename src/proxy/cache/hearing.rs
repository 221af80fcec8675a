//! What Redis says on a tracker's link, and in reply to a fill.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::tracker::{Health, Question, Tracker, is_outage};
use crate::keyspace::cache::{Fill, Standing, fields_shown, shortest_life};
use crate::proxy::hub::Hub;
use crate::resp::{Request, frame};
use crate::rules::UNANNOUNCED;
use crate::session::Profile;
use crate::upstream::{LinkError, LinkKey};

/// How long an entry is fresh for a user who may not run INFO, and so cannot see the ACL change.
const BLIND_TTL: Duration = Duration::from_secs(2);
/// How long a key that cannot be watched is left alone.
const DECLINED_FOR: Duration = Duration::from_secs(1);
/// How long one error such as LOADING speaks for a node.
const AILING_FOR: Duration = Duration::from_millis(200);
/// Besides `UNANNOUNCED`: a new `requirepass`, and any ACL command as Redis 6.2 counts them.
const ALSO_COUNTED: [&str; 2] = ["config|set", "acl"];

impl Hub {
    pub(in crate::proxy) fn hear_tracker(
        &mut self,
        key: LinkKey,
        frame: &[u8],
    ) -> Result<(), LinkError> {
        let Self { cache, pool, counts, services, clock, .. } = self;
        let (now, profile) = (clock.monotonic, pool.links[key].profile.clone());
        let trackers =
            cache.readerships.get_mut(&profile).into_iter().flat_map(|it| &mut it.trackers);
        let tracker = { trackers }.find(|it| it.is_on(key)).ok_or(LinkError::Unexpected)?;
        let watches = &mut cache.entries.watches;
        cache.is_stirred = true;
        if frame::is_push(frame) {
            counts.cache.invalidations += 1;
            let keys =
                frame::aggregate(frame).and_then(|(_, mut parts)| frame::aggregate(parts.nth(1)?));
            match keys {
                Some((_, keys)) => keys
                    .filter_map(frame::text)
                    .for_each(|key| watches.announce(&tracker.cover, key)),
                // A flush, of whichever database.
                None => watches.void_all(),
            }
            return Ok(());
        }

        let (asked_at, question) = tracker.take_question(now).ok_or(LinkError::Unexpected)?;
        pool.links[key].settle(1);
        match question {
            Question::Tracking if frame::is_error(frame) => {
                if tracker.state != Health::Barred && !is_outage(frame) {
                    tracing::warn!(
                        user = %profile.user().escape_ascii(),
                        "nothing is cached for this user, because Redis refuses it CLIENT TRACKING"
                    );
                }
                pool.abandon(key, now);
                tracker
                    .forget_link(if is_outage(frame) { Health::Down } else { Health::Barred }, now);
            }
            Question::Tracking => {}
            Question::HasFieldExpiry => {
                tracker.has_field_expiry = !frame.starts_with(b"-ERR unknown")
            }
            Question::Ping => tracker.hear_of(asked_at),
            Question::Inspection if is_outage(frame) => tracker.ail(now),
            Question::Inspection => {
                if tracker.sees_unannounced(frame) {
                    watches.void_all();
                    services.greetings.forget();
                }
                tracker.hear_of(asked_at);
            }
            Question::Watch(watch) if is_outage(frame) => {
                watch.settle(Standing::Void);
                tracker.ail(now);
            }
            Question::Watch(watch) => {
                if frame.starts_with(b"-NOPERM") {
                    watches.announce(&tracker.cover, &watch.key);
                }
                // A key that leaves its node is announced. One that appears on another is not.
                let is_loose = frame == b":-2\r\n" && pool.topology.is_cluster();
                watch.settle(if frame::is_error(frame) || is_loose {
                    Standing::Declined { until: now + DECLINED_FOR }
                } else {
                    Standing::Held { expires: shortest_life(frame).map(|life| asked_at + life) }
                });
            }
            Question::Fields(fill, _) if frame::is_error(frame) => cache.entries.pass_over(&fill),
            Question::Fields(fill, reply) => {
                cache.entries.store(&fill, &reply, shortest_life(frame).map(|life| asked_at + life))
            }
        }
        Ok(())
    }

    /// Keeps the reply to `request`, if it can be kept.
    pub(super) fn finish_fill(
        &mut self,
        readership: &Rc<Profile>,
        fill: Rc<Fill>,
        request: Request<'_>,
        reply: &[u8],
    ) {
        let Self { cache, pool, policy, clock, .. } = self;
        let (now, fits) = (clock.monotonic, cache.entries.fits(reply));
        cache.is_stirred = true;
        let first = fill.watches()[0].clone();
        let Some((tracker, _)) = cache.tracker_for(pool, readership, &first.key, now) else {
            return;
        };
        if is_outage(reply) {
            return tracker.ail(now);
        }
        let fields = match () {
            () if frame::is_error(reply) || !fits => None,
            () if !tracker.has_field_expiry => Some(Vec::new()),
            () => fields_shown(policy.rules.table().lookup(request).name(), request, reply),
        };
        match fields {
            None => cache.entries.pass_over(&fill),
            Some(fields) if fields.is_empty() => cache.entries.store(&fill, reply, None),
            Some(fields) => {
                let count = fields.len().to_string();
                let args = [&[b"HPTTL", &*first.key, b"FIELDS", count.as_bytes()], &fields[..]];
                tracker.ask(pool, &args.concat(), Question::Fields(fill, reply.to_vec()), now);
            }
        }
    }
}

impl Tracker {
    /// Redis answers in order, so all that it announced before `moment` has arrived.
    fn hear_of(&mut self, moment: Instant) {
        self.state = Health::Live;
        self.cover.heard_at.set(moment);
        if self.cover.longest_ttl.get().is_some() {
            self.cover.guarded_since.set(moment);
        }
    }

    fn ail(&mut self, now: Instant) {
        self.ailing_until = now + AILING_FOR;
        self.renew_cover();
    }

    /// Whether `stats`, from INFO, count other such commands than the last ones did.
    fn sees_unannounced(&mut self, stats: &[u8]) -> bool {
        if frame::is_error(stats) {
            self.cover.longest_ttl.set(Some(BLIND_TTL));
            // The right to INFO may have just been taken away, and others with it.
            return self.unannounced.take().is_some();
        }
        let lines = frame::text(stats).unwrap_or_default().split(|&byte| byte == b'\n');
        let counts = lines.filter_map(|line| {
            let count = line.strip_prefix(b"cmdstat_")?.split(|&byte| byte == b',').next()?;
            let name = count.split(|&byte| byte == b':').next()?;
            let is_counted =
                UNANNOUNCED.iter().chain(&ALSO_COUNTED).any(|it| it.as_bytes() == name);
            (is_counted && !count.ends_with(b"=0")).then_some(count)
        });
        let mut counts: Vec<_> = counts.collect();
        counts.sort_unstable();
        let counts = counts.concat();
        self.unannounced.replace(counts.clone()).is_some_and(|before| before != counts)
    }
}
