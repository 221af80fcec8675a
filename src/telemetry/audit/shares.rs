//! Room that rules share, so that a noisy one cannot crowd out a rare one.

use foldhash::HashMap;

pub(super) struct Shares {
    most_per_rule: usize,
    most: usize,
    by_rule: HashMap<Box<str>, usize>,
    taken: usize,
}

impl Shares {
    pub fn new(most_per_rule: usize, most: usize) -> Self {
        Self { most_per_rule, most, by_rule: HashMap::default(), taken: 0 }
    }

    /// Takes one place for `rule`, if there is room. There always is for its first.
    pub fn take(&mut self, rule: &str) -> bool {
        match self.by_rule.get_mut(rule) {
            Some(own) if *own >= self.most_per_rule || self.taken >= self.most => return false,
            Some(own) => *own += 1,
            None => drop(self.by_rule.insert(rule.into(), 1)),
        }
        self.taken += 1;
        true
    }

    pub fn give_back(&mut self, rule: &str) {
        match self.by_rule.get_mut(rule) {
            Some(1) => drop(self.by_rule.remove(rule)),
            Some(own) => *own -= 1,
            None => return,
        }
        self.taken -= 1;
    }

    pub fn clear(&mut self) {
        self.by_rule.clear();
        self.taken = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noisy_rules_leave_room_for_a_rare_one() {
        let mut shares = Shares::new(3, 5);
        let mut flood = |rule| (0..10).filter(|_| shares.take(rule)).count();
        assert_eq!([flood("a"), flood("b"), flood("rare")], [3, 2, 1]);
        shares.give_back("rare");
        shares.give_back("a");
        assert_eq!([shares.take("b"), shares.take("b")], [true, false]);
    }
}
