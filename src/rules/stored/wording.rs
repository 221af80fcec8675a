//! What a client is told when a limit on what is stored refuses its request.

use super::{Allowance, Bound, Measure};
use crate::command::{Change, Collection, Command, Groups};
use crate::rules::limits::Limit;
use crate::rules::units::Size;
use crate::rules::{Action, Mode, Refusal, Rules};

impl Allowance {
    /// Without `amount`, for a client that may have no right to know it.
    pub fn refusal(&self, rules: &Rules, command: &Command, amount: Option<u64>) -> Refusal {
        let Bound { most, rule, .. } = self.deny[Mode::Enforce as usize];
        // Such counts stop just past the limit.
        let is_partial = command.groups().intersects(Groups::STREAM | Groups::GEO)
            && self.measure == Measure::Touched;
        let amount = match amount {
            Some(amount) if is_partial => format!("{amount} or more"),
            Some(amount) => amount.to_string(),
            None => "too many".into(),
        };
        let why = match self.limit {
            _ if rules.rule(rule).action == Some(Action::Rewrite)
                && self.measure == Measure::Touched =>
            {
                format!(
                    "it would touch {amount} elements, and over {most} are read in pages, which cannot be done inside MULTI or with client-side caching"
                )
            }
            Limit::Elements
                if matches!(command.change(), Some(Change::Store | Change::StoreAside)) =>
            {
                format!("its result could have {amount} elements, over the limit of {most}")
            }
            Limit::Elements => {
                format!("the key would have {amount} elements, over the limit of {most}")
            }
            Limit::ValueSize => {
                format!("the value would have {amount} bytes, over the limit of {}", Size(most))
            }
            Limit::ReplySize => {
                format!("its last reply had {amount} bytes, over the limit of {}", Size(most))
            }
            _ if command.collection() == Some(Collection::String) => {
                format!("it would take as long as {amount} elements, over the limit of {most}")
            }
            _ => format!("it would touch {amount} elements, over the limit of {most}"),
        };
        let instead = match self.measure {
            Measure::Grown => "Remove what is no longer needed, or spread the data over more keys",
            Measure::Touched | Measure::Reply => cheaper_form(command),
        };
        let message = rules.rule(rule).message.as_deref();
        rules.refusal(rule, command, &why, message.unwrap_or(instead))
    }
}

fn cheaper_form(command: &Command) -> &'static str {
    match command.collection() {
        _ if command.is_chore() => "Do it in smaller steps",
        _ if command.groups().contains(Groups::GEO) => {
            "Search a smaller area, or add COUNT with ANY"
        }
        _ if command.groups().contains(Groups::BITMAP) => {
            "Give it a smaller range, or split the bitmap over more keys"
        }
        _ if matches!(command.name(), "lcs" | "stralgo") => "Compare them in the application",
        Some(Collection::Array | Collection::VectorSet) => "Read a smaller range",
        None if command.name() == "vrange" => "Give it a smaller count",
        Some(Collection::Hash) => "Use HSCAN, or HMGET for the fields that you need",
        Some(Collection::Set) => "Use SSCAN, or SISMEMBER for single members",
        Some(Collection::List) => "Use LRANGE with a smaller range",
        Some(Collection::SortedSet) => "Use ZSCAN, or ZRANGE with a smaller range or LIMIT",
        Some(Collection::Stream) => "Use XRANGE or XREAD with a smaller COUNT",
        Some(Collection::String) => "Use GETRANGE to read it in parts",
        None => "Read it in parts, with HSCAN, SSCAN, ZSCAN, LRANGE or XRANGE",
    }
}
