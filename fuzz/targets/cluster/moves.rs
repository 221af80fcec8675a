//! Moving the slots that the clients use, one at a time.

use redfence::rewrite::cluster::slot_of;
use redfence_fuzz::Cluster;

/// One starts out on the first node, one on the second, and two on the third.
pub const TAGS: [&str; 4] = ["{b}", "{c}", "{d}", "{a}"];

/// A bit for each of `TAGS`.
pub type SlotSet = u8;

pub struct Moves {
    pub cluster: Cluster,
    owners: [usize; TAGS.len()],
    open: Option<Open>,
    /// Those whose move has begun, and those whose move has ended.
    pub disturbed: SlotSet,
    pub handed_over: SlotSet,
    /// For each node, those that it has given away.
    given_away: [SlotSet; Cluster::NODES],
}

#[derive(Clone, Copy)]
struct Open {
    tag: usize,
    to: usize,
    /// How often the nodes had said TRYAGAIN before.
    retries: u64,
}

impl Moves {
    pub fn new(cluster: Cluster) -> Self {
        let owners = std::array::from_fn(|tag| Cluster::first_owner(slot(tag)));
        Self {
            cluster,
            owners,
            open: None,
            disturbed: 0,
            handed_over: 0,
            given_away: Default::default(),
        }
    }

    /// Opens a slot, or takes the open one a step further. Says what it did.
    pub fn advance(&mut self, tag: usize, choice: usize) -> String {
        let Some(Open { tag, to, .. }) = self.open else {
            return if choice % 8 < 2 {
                self.complete(tag, choice)
            } else {
                self.open(tag, choice)
            };
        };
        let keys = self.cluster.keys(self.owners[tag], slot(tag));
        if keys.is_empty() || choice.is_multiple_of(4) {
            return self.close();
        }
        let key = &keys[choice / 4 % keys.len()];
        self.cluster.move_key(key, self.owners[tag], to);
        format!("{key} has moved")
    }

    /// Ends the open move, and makes a whole one.
    pub fn complete(&mut self, tag: usize, choice: usize) -> String {
        [self.close(), self.open(tag, choice), self.close()].join(" ")
    }

    /// A request whose keys are on two nodes waits until the move has ended.
    pub fn close_if_in_the_way(&mut self) -> bool {
        let is_in_the_way = self.open.is_some_and(|open| self.retries() > open.retries);
        is_in_the_way.then(|| self.close()).is_some()
    }

    /// The slots that are back on a node that they had left.
    pub fn returned(&self) -> SlotSet {
        (0..TAGS.len()).map(|tag| self.given_away[self.owners[tag]] & 1 << tag).sum()
    }

    /// Leaves no key, and each slot where it began.
    pub fn start_over(&mut self) {
        self.cluster.nodes.iter_mut().for_each(|node| drop(node.operator.call(&["FLUSHALL"])));
        self.close();
        for tag in 0..TAGS.len() {
            let to = Cluster::first_owner(slot(tag));
            if self.owners[tag] != to {
                self.open_towards(tag, to);
                self.close();
            }
        }
        (self.disturbed, self.handed_over, self.given_away) = Default::default();
    }

    fn open(&mut self, tag: usize, choice: usize) -> String {
        let to = (self.owners[tag] + 1 + choice % (Cluster::NODES - 1)) % Cluster::NODES;
        self.open_towards(tag, to);
        format!("{} is moving from node {} to {to}.", TAGS[tag], self.owners[tag])
    }

    fn open_towards(&mut self, tag: usize, to: usize) {
        self.open = Some(Open { tag, to, retries: self.retries() });
        self.cluster.open_slot(slot(tag), self.owners[tag], to);
        self.disturbed |= 1 << tag;
    }

    fn close(&mut self) -> String {
        let Some(Open { tag, to, .. }) = self.open.take() else { return String::new() };
        self.cluster.close_slot(slot(tag), self.owners[tag], to);
        self.given_away[self.owners[tag]] |= 1 << tag;
        self.owners[tag] = to;
        self.handed_over |= 1 << tag;
        format!("{} has moved.", TAGS[tag])
    }

    fn retries(&mut self) -> u64 {
        let nodes = self.cluster.nodes.iter_mut();
        nodes.map(|node| node.info("errorstats", "errorstat_TRYAGAIN:count=")).sum()
    }
}

fn slot(tag: usize) -> u16 {
    slot_of(TAGS[tag].as_bytes())
}
