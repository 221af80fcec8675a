//! MOVE and `COPY ... DB`, which write to another database than the one that is selected.

use super::findings::Findings;
use super::trial::Trial;
use super::{Action, Caller, Receipt, Refusal, Verdict};

impl<'a> Trial<'a> {
    /// The request must be permitted there too.
    #[inline]
    pub(super) fn check_destination(&mut self) -> Result<(), Refusal> {
        let check = |there: &mut Trial| {
            let mut findings = Findings::default();
            there.walk_keys(&mut findings);
            match there.decide_action(&findings) {
                Some((matched, Action::Deny)) => {
                    Err(there.refuse(matched, &[matched.rule.denial()]))
                }
                _ => Ok(()),
            }
        };
        self.in_destination(check).unwrap_or(Ok(()))
    }

    #[inline]
    pub(super) fn charge_where_written(
        &mut self,
        findings: &Findings<'a>,
    ) -> Result<Vec<Receipt>, Verdict> {
        let selected = self.caller.db;
        let charge = |there: &mut Trial| {
            let mut findings = Findings::default();
            there.walk_keys(&mut findings);
            there.charge_quotas(&findings, selected)
        };
        self.in_destination(charge).unwrap_or_else(|| self.charge_quotas(findings, selected))
    }

    /// Goes on as if the caller had selected the database that the request names, if it names one.
    #[inline]
    fn in_destination<T>(&mut self, run: impl FnOnce(&mut Trial) -> T) -> Option<T> {
        let caller = &Caller { db: self.command.destination_db(self.request)?, ..*self.caller };
        Some(run(&mut Trial { caller, hits: self.hits, ..*self }))
    }
}
