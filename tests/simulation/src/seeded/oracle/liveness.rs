//! Rules that must hold once the faults and user actions have stopped.

use undrift_core::{EscrowState, OnChange, ParkReason, SettingKey, State, Status};
use undrift_sim::{Provider, StoredSecret};

use super::model::{RuleResult, SecretModel, rule};
use crate::seeded::actions::UserAction;
use crate::seeded::setup::team;

impl SecretModel<'_> {
    pub(super) fn check_settled(&self, status: &Status) -> RuleResult {
        rule(!self.is_unselected(), "a secret that nothing selects has a record")?;
        rule(
            !matches!(status.state, State::Repairing | State::Unknown),
            "it has not settled in the guaranteed time",
        )?;
        if let Some(token) = self.saved.condition["parked"]["token"].as_str() {
            rule(
                self.dead_letters.iter().any(|it| it == token),
                "it is parked without its dead letter",
            )?;
            rule(
                self.notices.iter().any(|(_, kind)| *kind == "parked"),
                "it is parked without a notice",
            )?;
            rule(self.parked_metrics > 0, "it is parked without a metric")?;
        }
        Ok(())
    }

    pub(super) fn check_final_state(
        &self,
        status: &Status,
        actual: Option<&StoredSecret>,
    ) -> RuleResult {
        self.check_settled(status)?;
        rule(!self.notice_pending, "it was brought back, with no notice")?;
        let lost = status.park_reason == Some(ParkReason::Lost);
        rule(
            !matches!(status.state, State::Paused | State::Parked)
                || lost
                || self.cannot_be_overwritten(),
            "it is stuck after a resume and a redrive",
        )?;
        if status.state == State::Retired {
            let by_pipeline = self.setup.policy().pipeline_retires
                && self.did_any(&[UserAction::DeleteByPipeline]);
            // A replacement that is restored or accepted is selected by its own tags.
            let untagged = self.did_any(&[UserAction::ReplaceUntagged])
                && (self.overruled() || self.did_any(&[UserAction::Reinstate]));
            // A rule overrides the tag, unless it no longer matches.
            let by_tag = self.did_any(&[UserAction::TagOff, UserAction::TagOffAndPurge])
                && (self.setup.rule.is_none() || !self.replacements.is_empty());
            let expired = self.did_any(&[UserAction::SetExpiration])
                && !self.saved.condition["retired"]["expired"].is_null();
            rule(
                self.retire_requested || by_pipeline || untagged || by_tag || expired,
                "its protection ended, though no user asked for that",
            )?;
            return rule(
                self.notices.iter().any(|(_, kind)| ["retired", "digest"].contains(kind)),
                "its protection ended without a notice",
            );
        }
        rule(
            !self.retire_requested || status.state == State::Parked,
            "it was retired, and is not",
        )?;
        match actual {
            Some(live) if live.deleted.is_none() => self.check_live(status, live),
            _ => self.check_deleted(status, actual.is_some()),
        }
    }

    /// Only a put changes a parameter's value or description, and a put needs a value from escrow.
    fn cannot_put(&self) -> bool {
        self.is_parameter() && !self.setup.policy().escrow
    }

    /// `restore` was asked to put back a value that escrow never held.
    fn cannot_be_overwritten(&self) -> bool {
        !self.setup.policy().escrow
            && self.did_any(&[UserAction::Restore, UserAction::RestoreOlder])
            && !self.replacements.is_empty()
    }

    fn check_deleted(&self, status: &Status, recoverable: bool) -> RuleResult {
        let policy = self.setup.policy();
        rule(status.state != State::Healthy, "it is deleted, and shown as healthy")?;
        if !policy.repairs
            || self.did_any(&[UserAction::TagWatch])
            || !self.replacements.is_empty()
            || self.is_required()
        {
            let missing = self.is_required()
                && self.setup.required == Some(true)
                && self.actual_states.len() == 1;
            return rule(!missing, "a required secret was never created");
        }
        if self.did_any(&[UserAction::NarrowScope])
            && self.saved.condition["drifted"] == "deleted_out_of_scope"
        {
            return Ok(());
        }
        // A stated limit: a vault shows this as it would show someone else's replacement.
        let ambiguous = self.setup.provider == Provider::Azure
            && self.did_any(&[UserAction::RestoreByHand])
            && self.did_any(&[UserAction::Rotate]);
        if recoverable {
            return rule(
                ambiguous && status.state == State::Drifted,
                "it could be restored, and is still deleted",
            );
        }
        let newest = self
            .actual_states
            .iter()
            .rev()
            .find_map(|(_, actual)| *actual)
            .and_then(|it| it.versions.last());
        let escrowed = self.saved.baseline["escrow"]["has_value"] == true
            && self
                .is_same_version(self.saved.baseline["version"].as_str(), newest.map(|(id, _)| id));
        // After these, the last state that undrift saw may have been reverted or changed since.
        let uncertain = self.did_any(&[UserAction::ToggleEnabled])
            || self.did_any(&[UserAction::Rotate])
                && (policy.values == OnChange::Revert || self.overruled());
        // Only a read of its value could have shown that a parameter's last version had the old one.
        let uncertain = uncertain
            || self.did_any(&[UserAction::Redescribe, UserAction::SetExpiration])
                && self.saved.sight["version"] != self.saved.baseline["version"];
        rule(!escrowed || uncertain, "escrow holds its last value, and it is still gone")?;
        rule(status.state == State::Parked, "it is lost, and not parked")
    }

    fn check_live(&self, status: &Status, live: &StoredSecret) -> RuleResult {
        let (policy, version) = (self.setup.policy(), live.versions.last().map(|(id, _)| id));
        if status.state == State::Healthy {
            rule(
                self.is_same_version(status.version.as_ref().map(|it| it.0.as_str()), version),
                "it is healthy with another version than its baseline's",
            )?;
            rule(
                !live.settings.contains_key(&SettingKey::Disabled),
                "it is disabled, and shown as healthy",
            )?;
            rule(
                status.escrow == EscrowState::Current
                    || !policy.escrow
                    || self.did_any(&[UserAction::TagWatch]),
                "it is healthy without current escrow",
            )?;
        }
        if !self.replacements.is_empty() || self.is_required() {
            return Ok(());
        }
        let reported = self.did_any(&[UserAction::Rotate]) && policy.values == OnChange::Report
            || self.did_any(&[UserAction::Rotate]) && self.did_any(&[UserAction::FailRotation])
            || self.cannot_put()
                && self.did_any(&[
                    UserAction::Rotate,
                    UserAction::Redescribe,
                    UserAction::SetExpiration,
                ])
                && (policy.values != OnChange::Follow || policy.settings != OnChange::Follow)
            || !live.replication.is_empty()
            || self.did_any(&[
                UserAction::Retag,
                UserAction::Redescribe,
                UserAction::SetExpiration,
                UserAction::TearDown,
                UserAction::RemoveRuleTag,
                UserAction::TagOff,
            ]) && policy.settings == OnChange::Report
            || live.settings.contains_key(&SettingKey::Disabled);
        rule(
            status.state == State::Healthy || reported,
            "it is live and in order, and not shown as healthy",
        )?;
        let user_overrode = self.overruled()
            || self.did_any(&[
                UserAction::Retire,
                UserAction::TagOff,
                UserAction::DeleteByPipeline,
                UserAction::NarrowScope,
            ]);
        if user_overrode {
            return Ok(());
        }
        let first = self.actual_states[1].1.unwrap();
        rule(
            policy.values != OnChange::Revert
                || self.cannot_put()
                || self.is_same_version(version.map(|it| it.0.as_str()), first.version())
                || self.did_any(&[UserAction::FailRotation]),
            "its value was not reverted",
        )?;
        rule(
            policy.settings != OnChange::Revert
                || self.may_have_unseen_tags()
                || live.settings.get(&team()) == first.settings.get(&team()),
            "its tag was not reverted",
        )?;
        let description = |it: &StoredSecret| it.settings.get(&SettingKey::Description).cloned();
        rule(
            policy.settings != OnChange::Revert
                || self.cannot_put()
                || description(live) == description(first),
            "its description was not reverted",
        )?;
        let removed = !live.settings.contains_key(&self.setup.teardown_setting());
        // In a vault a new version has its own settings.
        let its_own = self.setup.provider == Provider::Azure && self.did_any(&[UserAction::Rotate]);
        rule(
            !removed || its_own || self.did_any(&[UserAction::RestoreByHand]),
            "the setting that its teardown removed was not put back",
        )
    }
}
