//! Rules for parameters only.

use jiff::{SignedDuration, Timestamp};
use undrift_core::SettingKey;
use undrift_sim::{Call, ParameterStore, StoredSecret, TraceEvent};

use super::model::{RuleResult, SecretModel, rule};
use crate::seeded::faults::{InjectedFault, SKEW};
use crate::seeded::history::Line;
use crate::seeded::record::SavedRecord;

pub fn number(parameter: &StoredSecret) -> Option<u64> {
    parameter.numbered().map(|it| it.number)
}

impl SecretModel<'_> {
    pub(super) fn check_parameter(&mut self, line: &Line) -> RuleResult {
        match line {
            _ if !self.is_parameter() => {}
            Line::UserChange(_, _, after) => {
                self.parameter.no_event_since = Some(self.now);
                self.parameter.recorded_at.take_if(|_| after.is_none());
                if after.is_none() && self.actual().1.is_some() {
                    self.parameter.was_known = self.is_recorded_as_live();
                }
            }
            Line::Cloud(TraceEvent::Saved { .. }) if self.is_shown_by(&self.saving) => {
                self.parameter.recorded_at.get_or_insert(self.now);
            }
            Line::Delivered(job) => {
                let made = job.changed_by.as_ref().and_then(|it| it.at);
                self.parameter.no_event_since.take_if(|since| Some(*since) <= made);
            }
            // The store throttles by itself.
            Line::Cloud(TraceEvent::Call { fault: Some(_), .. }) => self.had_fault = true,
            Line::Cloud(TraceEvent::Wrote { call: Call::Create, after, .. }) => {
                self.check_create(after)?;
            }
            Line::Cloud(TraceEvent::Wrote { before: Some(before), after, .. }) => rule(
                number(before) == number(after)
                    || (before.value(), &before.settings) != (after.value(), &after.settings),
                "it added a version that changes nothing",
            )?,
            _ => {}
        }
        Ok(())
    }

    fn is_shown_by(&self, record: &SavedRecord) -> bool {
        let both = self.shown_by(&record.sight).zip(self.actual().1);
        both.is_some_and(|((shown, _), actual)| shown.identity == actual.identity)
    }

    /// A command may not read values, so until a worker has, a replacement can pass for the original.
    pub(super) fn was_unrecognised_at(&self, time: Timestamp) -> bool {
        let is_live_replacement = self
            .replacements
            .iter()
            .any(|(identity, _)| self.actual().1.is_some_and(|it| it.identity == **identity));
        self.is_parameter()
            && is_live_replacement
            && self.parameter.recorded_at.is_none_or(|at| time <= at)
    }

    /// If it is not, undrift cannot tell its deletion from the one before.
    fn is_recorded_as_live(&self) -> bool {
        self.is_shown_by(&self.saved)
            && self.saved.incident()["gone_since"].is_null()
            && self.saved.condition["drifted"] != "purged"
    }

    /// A listing shows no tags, so without its event only the daily check finds a change to one.
    pub(super) fn may_have_unseen_tags(&self) -> bool {
        let is_recent = |at| self.now < at + SignedDuration::from_hours(25);
        self.parameter.no_event_since.is_some_and(is_recent) && !self.setup.behaviour.tags_move_date
    }

    fn check_create(&self, new: &StoredSecret) -> RuleResult {
        let is_skewed = self.setup.faults.contains(&InjectedFault::ClockSkew);
        let slack = if is_skewed { SKEW * 2 } else { SignedDuration::ZERO };
        rule(
            self.actual().0 + ParameterStore::REST <= self.now + slack || !self.parameter.was_known,
            "it created a parameter within 30 seconds of a deletion",
        )?;
        let expiration = new.settings.get(&SettingKey::Expiration);
        rule(
            expiration.is_none_or(|it| self.now.as_second() - 30 < it.parse().unwrap()),
            "it re-created a parameter that had expired",
        )
    }
}
