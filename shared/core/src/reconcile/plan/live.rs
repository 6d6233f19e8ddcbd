//! The plan for a live secret: put back, follow, wait, or report.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::actions::Actions;
use super::planner::{Planner, poll};
use crate::config::{OnChange, Selection};
use crate::model::{
    Baseline, Difference, Differences, Owner, Replication, SecretMetadata, SettingKey,
    SnapshotSpec, ValueSource,
};
use crate::state::{
    Drift, Incident, Operation, Plan, Reapply, RequeueReason, SeenLive, Step, Write,
};

/// Shorter than the day between a secret's daily checks, so that each one verifies.
const VERIFY_AFTER: SignedDuration = SignedDuration::from_hours(20);

/// The longest that a function can run. A rotation that has not finished by then has failed.
const LONGEST_ROTATION: SignedDuration = SignedDuration::from_mins(15);

impl Planner<'_> {
    pub(super) fn live(&self, secret: &SecretMetadata, selection: &Selection) -> Plan {
        // A listing does not show that a secret is a replica of one in another account.
        let known = self.record.baseline().and_then(|baseline| baseline.owner.as_ref());
        let known = known.filter(|it| matches!(it, Owner::Primary(_)) && !secret.read_directly);
        if let Some(owner) = secret.owner.as_ref().or(known) {
            let follow = Some(secret.into());
            return Plan { follow, ..Step::Report(Drift::NotOurs(owner.clone())).into() };
        }
        let SeenLive { baseline, last, .. } =
            self.record.seen_live().expect("it was observed live");
        if !self.record.is_replacement(secret) {
            return self.compare(secret, selection, baseline, &last.differences);
        }
        // A secret that took the name while it was retired is always followed.
        let followed = selection.on_value_change == OnChange::Follow || self.record.is_retired();
        if !(self.is_accepted(secret) || followed && secret.version.is_some()) {
            return Step::Report(Drift::Replaced).into();
        }
        let replacement = Baseline::from(secret);
        let plan = self.compare(secret, selection, &replacement, &Differences::new());
        Plan { follow: Some(replacement), ..plan }
    }

    fn compare(
        &self,
        secret: &SecretMetadata,
        selection: &Selection,
        baseline: &Baseline,
        differences: &Differences,
    ) -> Plan {
        let actions = self.choose_actions(secret, selection, baseline, differences);
        let target = actions.followed(baseline, secret);
        let spec = self.snapshot_spec(secret, selection, baseline, &target);
        let write = self.put_back(secret, &actions);

        // Nothing is followed into the baseline until a read has confirmed the whole repair.
        let mid_repair = differences.values().any(|it| *it == Difference::Stripped)
            || self.record.parked().is_some() && !self.record.is_parked_on_escrow()
            || self.record.restore_request().is_some()
            || self.record.is_unfinished(secret)
            || self.record.incident().is_some_and(Incident::has_written);
        let no_snapshot = baseline.snapshot.is_none() || self.policy.escrow_key().is_none();
        let follow = Some(target.clone()).filter(|it| {
            no_snapshot && (&it.version, &it.settings) != (&baseline.version, &baseline.settings)
        });
        match (write, spec) {
            // Only a snapshot that is taken or opens shows that escrow works again.
            (Some(_), None) if self.record.is_parked_on_escrow() => {
                self.attempt(Operation::VerifySnapshot).into()
            }
            (Some(write), None) => write,
            (Some(write), _) if mid_repair => write,
            (_, Some(spec)) => {
                Plan { follow, ..self.attempt(Operation::TakeSnapshot(Box::new(spec))).into() }
            }
            (None, None) => {
                Plan { follow, ..self.without_write(secret, baseline, actions, differences).into() }
            }
        }
    }

    fn put_back(&self, secret: &SecretMetadata, actions: &Actions) -> Option<Plan> {
        let (mut settings, mut value) =
            (actions.put_back.clone(), actions.value == Some(OnChange::Revert));
        if settings.is_empty() && !value {
            return None;
        }
        let since = self.record.last_observed().and_then(|last| last.rotating_since);
        if since.is_some_and(|since| self.now < since + LONGEST_ROTATION) {
            settings.retain(|it| {
                !matches!(it, SettingKey::Rotation | SettingKey::PartnerRotation | SettingKey::Key)
            });
            value = false;
            if settings.is_empty() {
                return Some(poll("a rotation is in progress, and is not disturbed").into());
            }
        }
        let (identity, current) = (secret.identity.clone(), secret.stored_id());
        Some(self.plan_write(Write::Reapply(Reapply { identity, settings, value, current })))
    }

    /// The snapshot that `target` needs, if it needs one and one can be made.
    fn snapshot_spec(
        &self,
        secret: &SecretMetadata,
        selection: &Selection,
        baseline: &Baseline,
        target: &Baseline,
    ) -> Option<SnapshotSpec> {
        let key = self.policy.escrow_key()?;
        let last = baseline.snapshot.as_ref();
        let in_last = last.filter(|it| it.has_value && target.version == baseline.version);
        let value = match (in_last, target.version == secret.version) {
            _ if target.version.is_none() || !self.policy.escrows_value(selection) => {
                ValueSource::Omit
            }
            (Some(last), true) if last.key != key => ValueSource::Store,
            (Some(_), _) => ValueSource::LastSnapshot,
            (None, true) => ValueSource::Store,
            (None, false) => ValueSource::Omit,
        };
        let mut fresh = secret.settings.clone();
        fresh.retain(|it, setting| target.settings.get(it) == Some(&setting.digest));
        let (kept, lacks): (BTreeSet<_>, _) = target
            .settings
            .keys()
            .filter(|it| !fresh.contains_key(it))
            .cloned()
            .partition(|it| last.is_some_and(|last| !last.lacks.contains(it)));
        let unchanged =
            (&target.version, &target.settings) == (&baseline.version, &baseline.settings);
        let wanted = last.is_none_or(|last| {
            !unchanged
                || last.key != key
                || last.lacks != lacks
                || last.has_value == (value == ValueSource::Omit)
        });
        let (baseline, stored_id) =
            (target.clone(), secret.stored_id().filter(|_| target.version == secret.version));
        wanted.then_some(SnapshotSpec { baseline, key, value, stored_id, fresh, kept, lacks })
    }

    /// The step when there is nothing to put back and no snapshot to take.
    fn without_write(
        &self,
        secret: &SecretMetadata,
        baseline: &Baseline,
        actions: Actions,
        differences: &Differences,
    ) -> Step {
        let unsettled = differences.iter().filter_map(|(key, difference)| match difference {
            Difference::Unsettled { since } if !actions.follow.contains(key) => Some(*since),
            _ => None,
        });
        let unverified = baseline
            .snapshot
            .as_ref()
            .is_some_and(|it| self.now.duration_since(it.verified) >= VERIFY_AFTER)
            || self.record.verification_failure().is_some();
        let value = secret.version.clone().filter(|_| actions.value == Some(OnChange::Report));
        let moved = actions.report.iter().find(|it| self.is_outside_date(secret, it));
        if let Some(since) = unsettled.min() {
            Step::Wait { why: RequeueReason::Settle, until: since + self.policy.config.settle }
        } else if unverified && secret.read_directly && self.policy.escrow_key().is_some() {
            self.attempt(Operation::VerifySnapshot)
        } else if secret.settings.contains_key(&SettingKey::Disabled) {
            Step::Report(Drift::Disabled)
        } else if secret.version.is_none() {
            Step::Report(Drift::NoValue)
        } else if let Some(date) = moved.filter(|_| value.is_none()) {
            Step::Report(Drift::DateMoved(date.clone()))
        } else if value.is_some() || !actions.report.is_empty() {
            Step::Report(Drift::Differs { value, settings: actions.report })
        } else {
            self.replication(secret).unwrap_or(Step::Healthy)
        }
    }

    fn replication(&self, secret: &SecretMetadata) -> Option<Step> {
        if !secret.read_directly {
            let (known, _) = self.record.reported().clone()?;
            return matches!(known, Drift::ReplicaFailed { .. }).then_some(Step::Report(known));
        }
        let failed = secret.replication.iter().find_map(|(place, state)| match state {
            Replication::Failed(reason) => {
                Some(Drift::ReplicaFailed { place: place.as_str().into(), reason: reason.clone() })
            }
            Replication::InProgress => None,
        });
        let place = secret.replication.keys().next()?;
        let wait = || poll(format!("its replica in {place} is not in sync yet"));
        Some(failed.map_or_else(wait, Step::Report))
    }
}
