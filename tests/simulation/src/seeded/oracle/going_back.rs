//! Rules on `restore --at`: its preview is true, and each secret ends as the preview said.
//!
//! A secret that the preview skips gets no command. So the other rules allow no write to it that the
//! policy would not have made anyway.

use std::collections::BTreeMap;

use jiff::Timestamp;
use undrift_core::{GoBack, OnChange, Presence, Setting, SettingKey, Skip, State, VersionId};
use undrift_sim::{Call, Provider, StoredSecret, TraceEvent};

use super::model::{RuleResult, SecretModel, rule};
use crate::seeded::actions::UserAction;
use crate::seeded::faults::InjectedFault;
use crate::seeded::history::{Line, Phase};
use crate::seeded::setup::team;

impl<'a> SecretModel<'a> {
    pub(super) fn check_going_back(&mut self, line: &'a Line) -> RuleResult {
        match line {
            Line::Previewed { at, began, plan, .. } => {
                let is_fresh = self.actual().0 < *began;
                let shown = plan.as_ref().as_ref().ok();
                let is_known = is_fresh && !self.was_unrecognised_at(*began);
                self.going_back.previewed =
                    shown.filter(|it| is_known && !self.is_hidden_by_deletion(it));
                if is_fresh && self.knows_its_past() {
                    self.check_preview(*at, plan)?;
                }
            }
            Line::CommandReturned(_, UserAction::RestoreAt, true) => {
                self.going_back.requested = self.going_back.previewed;
            }
            Line::CommandStarted(_, UserAction::RestoreAt) => self.going_back.requested = None,
            Line::CommandStarted(
                _,
                UserAction::Redrive | UserAction::Resume | UserAction::Pause,
            ) => {}
            Line::UserChange(..) | Line::CommandStarted(..) => {
                (self.going_back.previewed, self.going_back.requested) = (None, None);
            }
            Line::Cloud(TraceEvent::Wrote { call, before: Some(before), after, .. }) => {
                self.check_replaced_has_snapshot(*call, before, after)?;
            }
            Line::Cloud(TraceEvent::SnapshotTaken(_, Some(version), _)) => {
                self.going_back.with_snapshot.push(version);
            }
            Line::Status(Phase::End, status, actual) => {
                // A stale read can show a secret that someone else has since replaced.
                if let Some(plan) = self.going_back.requested.filter(|_| !self.has_stale_reads()) {
                    let secret = actual.as_deref().filter(|it| it.deleted.is_none());
                    let is_back = secret.is_some_and(|it| self.matches(it, plan));
                    rule(
                        is_back || status.state == State::Parked,
                        "it did not end as the preview said",
                    )?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// While Key Vault is deleting an item, a read finds nothing. So it cannot tell whose the item is,
    /// or that a version with no snapshot will come back with it.
    fn is_hidden_by_deletion(&self, plan: &GoBack) -> bool {
        let Some(item) = self.actual().1.filter(|_| plan.presence == Presence::Gone) else {
            return false;
        };
        self.did_any(&[UserAction::Replace, UserAction::ReplaceUntagged])
            || self.setup.provider == Provider::Azure
                && !self.is_same_version(self.saved.baseline["version"].as_str(), item.version())
    }

    fn has_stale_reads(&self) -> bool {
        self.setup.faults.contains(&InjectedFault::StaleRead)
    }

    /// A state is lost if the secret is purged, or the state undone, before it can have a snapshot.
    fn knows_its_past(&self) -> bool {
        let ends_states = [
            UserAction::Purge,
            UserAction::TearDown,
            UserAction::Replace,
            UserAction::ReplaceUntagged,
            UserAction::Retire,
        ];
        !self.did_any(&ends_states) && !self.has_stale_reads() && !self.had_fault
    }

    fn value_of(&self, version: Option<&VersionId>) -> Option<&'a String> {
        let states = self.actual_states.iter().filter_map(|(_, actual)| *actual);
        // A vault shows only the time of a deleted item's version.
        if let Some(second) = version.and_then(|it| it.0.as_str().strip_prefix("of ")) {
            let then =
                self.actual_states.iter().rfind(|(at, _)| format!("{at:.0}").as_str() <= second);
            return then?.1?.versions.last().map(|(_, it)| it);
        }
        states.flat_map(|it| &it.versions).find(|(id, _)| Some(id) == version).map(|(_, it)| it)
    }

    fn matches(&self, secret: &StoredSecret, plan: &GoBack) -> bool {
        let digest = |content: &String| Setting::new(String::new(), content).digest;
        let has_setting = |wanted: &BTreeMap<SettingKey, _>, key| {
            secret.settings.get(&key).map(digest).as_ref() == wanted.get(&key)
        };
        let keys = [team(), self.setup.teardown_setting(), SettingKey::Description];
        secret.value() == self.value_of(plan.version.as_ref()).map(String::as_str)
            && plan.settings.iter().all(|it| keys.iter().all(|key| has_setting(it, key.clone())))
    }

    fn check_preview(&self, at: Timestamp, plan: &Result<GoBack, Skip>) -> RuleResult {
        let then = self.actual_states.iter().rfind(|(since, _)| *since <= at).and_then(|it| it.1);
        match (plan, then, self.actual().1) {
            (Ok(_), None, _) => rule(false, "it is taken back to before it was made"),
            (Ok(plan), Some(then), _) => rule(
                !plan.notes.is_empty() || self.matches(then, plan),
                "the preview is not of how it was then, and does not say so",
            ),
            (Err(Skip::Unchanged(None)), Some(then), Some(now)) => {
                // A setting that undrift reverts at once gets no snapshot.
                let was_reverted = self.setup.policy().settings == OnChange::Revert
                    && now.settings.get(&team()).is_some_and(|it| it == "ours");
                let same_setting = now.settings.get(&team()) == then.settings.get(&team());
                rule(
                    now.deleted.is_none()
                        && now.value() == then.value()
                        && (same_setting || was_reverted),
                    "it has changed since then, and is skipped as unchanged",
                )
            }
            (Err(Skip::MadeSince(_) | Skip::NoCopy(_)), Some(_), _) => {
                rule(false, "it was there and protected then, and is skipped")
            }
            _ => Ok(()),
        }
    }

    fn check_replaced_has_snapshot(
        &self,
        call: Call,
        before: &StoredSecret,
        after: &StoredSecret,
    ) -> RuleResult {
        // A revert that began before the command takes its snapshot after its write.
        let goes_back = !self.saved.incident()["mandate"]["operator"]["target"].is_null()
            && self.setup.policy().values != OnChange::Revert;
        let replaced = before.version().filter(|it| Some(*it) != after.version());
        let has_snapshot = |id: &VersionId| {
            let mut all = self.going_back.with_snapshot.iter();
            all.any(|it| self.is_same_version(Some(id.0.as_str()), Some(it)))
        };
        rule(
            !(goes_back && call == Call::PutValue && self.setup.provider == Provider::Aws)
                || replaced.is_none_or(has_snapshot),
            "going back replaced a value that had no snapshot",
        )
    }
}
