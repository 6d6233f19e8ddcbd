//! What no program could avoid with these services. `docs/reliability.md` gives each as a limit.

use serde_json::Value;
use undrift_core::{NumberedVersion, State, VersionId};
use undrift_sim::{Call, Provider, StoredSecret, TraceEvent};

use super::model::{RuleResult, SecretModel, rule};
use super::parameters::number;
use crate::seeded::faults::{InjectedFault, SKEW};
use crate::seeded::history::{Line, Phase};
use crate::seeded::setup::VALUE;

impl SecretModel<'_> {
    pub(super) fn reaches_a_limit(&mut self, line: &Line) -> bool {
        let Line::Cloud(event) = line else { return false };
        match event {
            TraceEvent::Seen { by, .. } if !self.is_parameter() => {
                self.checked.insert(*by, self.actual().1);
            }
            TraceEvent::Checked { by, .. } => drop(self.checked.insert(*by, self.actual().1)),
            // A vault has no conditional create.
            TraceEvent::Wrote { by, call: Call::Create, before, .. } => {
                return self.setup.provider == Provider::Azure
                    && self.is_required()
                    && before.is_some()
                    && self.checked.get(by) == Some(&None);
            }
            TraceEvent::Wrote { by, before, after, .. } if self.is_parameter() => {
                let checked = self.checked.get(by).copied().flatten();
                return checked.is_some_and(|it| lost_a_race(it, before.as_deref(), after));
            }
            TraceEvent::Saved { .. } if self.is_parameter() => return self.numbers_mislead(),
            _ => {}
        }
        false
    }

    /// Where no value may be read, only numbers and times can tell one parameter from the next.
    fn numbers_mislead(&self) -> bool {
        let (old, new) = (&self.saved.sight, &self.saving.sight);
        let Some(((was, old_number), (is, new_number))) =
            self.shown_by(old).zip(self.shown_by(new))
        else {
            return false;
        };
        if old["identity"] != new["identity"]
            && was.identity == is.identity
            && self.is_stale_and_skewed()
        {
            return true;
        }
        let cannot_compare = !self.setup.policy().escrow && !self.is_required()
            || !self.saved.condition["retired"].is_null();
        let misleads = if old["identity"] == new["identity"] {
            was.identity != is.identity && old_number < new_number
        } else {
            was.identity == is.identity && old_number == new_number
        };
        cannot_compare && misleads && old["numbered"]["gone"] != true
    }

    /// Only a clock can show that a stale read is of the parameter as it was just before its deletion.
    fn is_stale_and_skewed(&self) -> bool {
        let [.., (changed, Some(_)), (deleted, None)] = self.actual_states[..] else {
            return false;
        };
        self.setup.faults.contains(&InjectedFault::ClockSkew) && deleted < changed + SKEW
    }

    /// The parameter that a record last saw, and its version number.
    pub(super) fn shown_by(&self, sight: &Value) -> Option<(&StoredSecret, u64)> {
        let stored: NumberedVersion =
            serde_json::from_value(sight["numbered"]["stored"].clone()).ok()?;
        let (id, mut all): (VersionId, _) =
            (stored.id(), self.actual_states.iter().filter_map(|it| it.1));
        Some((all.find(|it| it.version() == Some(&id))?, stored.number))
    }

    /// Whose secret it is, and what it should hold, is then open. These rules still hold.
    pub(super) fn check_past_a_limit(&mut self, line: &Line) -> RuleResult {
        match line {
            _ if line.secret() != Some(self.name) => Ok(()),
            Line::Cloud(TraceEvent::Saved { record, .. }) => {
                rule(!record.contains(VALUE), "a value is in the ledger")
            }
            Line::Cloud(TraceEvent::Notice(notice)) => {
                rule(!notice.to_string().contains(VALUE), "a value is in a notice")
            }
            Line::Cloud(TraceEvent::Wrote { .. }) => {
                rule(!self.must_be_idle, "it still writes after everything has settled")
            }
            Line::Status(phase, status, _) if *phase != Phase::FaultsActive => {
                self.must_be_idle |= *phase == Phase::Redriven;
                rule(
                    !matches!(status.state, State::Repairing | State::Unknown),
                    "it has not settled in the guaranteed time",
                )
            }
            _ => Ok(()),
        }
    }
}

/// No write to a parameter has a condition, so one can land on what a user did just after the check.
fn lost_a_race(
    checked: &StoredSecret,
    before: Option<&StoredSecret>,
    after: &StoredSecret,
) -> bool {
    before.is_none_or(|before| {
        let is_put = number(before) != number(after);
        before.identity != checked.identity || is_put && number(before) != number(checked)
    })
}
