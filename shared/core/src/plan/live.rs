//! The plan for a live secret: put back, follow, wait, or report.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::{Case, Plan, Step, Work, waiting};
use crate::{
    Aspect, Baseline, Condition, Delay, Difference, Differences, Drift, OnChange, Order, Reapply,
    Secret, Selection, ValueSource, Write,
};

/// Shorter than the day between a secret's rolling checks, so that each of them verifies.
const VERIFY_AFTER: SignedDuration = SignedDuration::from_hours(20);

/// What is to become of each difference.
#[derive(Default)]
struct Verdicts {
    put_back: BTreeSet<Aspect>,
    follow: BTreeSet<Aspect>,
    report: BTreeSet<Aspect>,
    /// `None` when the version is the baseline's.
    value: Option<OnChange>,
}

impl Case<'_> {
    pub(super) fn live(&self, secret: &Secret, selection: &Selection) -> Plan {
        if let Some(owner) = &secret.owner {
            let follow = Some(secret.into());
            return Plan { follow, ..Step::Report(Drift::NotOurs(owner.clone())).into() };
        }
        let (Some(baseline), Some(sight)) = (&self.record.baseline, &self.record.sight) else {
            unreachable!("a live secret has been learnt");
        };
        if !self.is_namesake(secret) {
            return self.compare(secret, selection, baseline, &sight.differences);
        }
        // What took the name while it was retired is its owner's affair.
        let retired = matches!(self.record.condition, Condition::Retired(_));
        let followed = selection.on_value_change == OnChange::Follow || retired;
        if !(self.is_accepted(secret) || followed && secret.version.is_some()) {
            return Step::Report(Drift::Replaced).into();
        }
        let successor = Baseline::from(secret);
        let plan = self.compare(secret, selection, &successor, &Differences::new());
        Plan { follow: Some(successor), ..plan }
    }

    fn compare(
        &self,
        secret: &Secret,
        selection: &Selection,
        baseline: &Baseline,
        differences: &Differences,
    ) -> Plan {
        let verdicts = self.judge(secret, selection, baseline, differences);
        let target = verdicts.followed(baseline, secret);
        let order = self.order(secret, selection, baseline, &target);
        let write = self.put_back(secret, &verdicts, differences);

        // Until a repair has been seen whole, nothing is followed into the baseline.
        let mid_repair = differences.values().any(|it| *it == Difference::Stripped)
            || matches!(self.record.condition, Condition::Parked(_))
            || self.record.incident().is_some_and(crate::Incident::has_written);
        let unsealed = baseline.escrow.is_none() || self.policy.sealing_key().is_none();
        let follow = Some(target.clone()).filter(|it| {
            unsealed && (&it.version, &it.settings) != (&baseline.version, &baseline.settings)
        });
        match (write, order) {
            (Some(write), None) => write,
            (Some(write), _) if mid_repair => write,
            (_, Some(order)) => Plan { follow, ..self.attempt(Work::Seal(Box::new(order))).into() },
            (None, None) => {
                Plan { follow, ..self.rest(secret, baseline, verdicts, differences).into() }
            }
        }
    }

    fn judge(
        &self,
        secret: &Secret,
        selection: &Selection,
        baseline: &Baseline,
        differences: &Differences,
    ) -> Verdicts {
        let wish = self.wish();
        let overwrite = wish.is_some_and(|wish| wish.overwrite.is_some());
        let insists = overwrite || wish.is_some_and(|wish| wish.version.is_some());
        let accepted = self.is_accepted(secret) && !insists;
        let undoes_deletions = wish.is_some() || !selection.only_watches();
        let mode = |configured, forced: bool, can_write: bool| match configured {
            _ if accepted => OnChange::Follow,
            OnChange::Follow if !forced => OnChange::Follow,
            OnChange::Report if wish.is_none() => OnChange::Report,
            _ if can_write => OnChange::Revert,
            _ => OnChange::Report,
        };

        let mut verdicts = Verdicts::default();
        for (aspect, difference) in differences {
            let new_version =
                self.policy.quirks.cannot_rewind && secret.version != baseline.version;
            let its_own =
                new_version && (aspect.is_date() || selection.on_config_change == OnChange::Follow);
            if its_own || matches!(aspect, Aspect::Disabled | Aspect::Versions) {
                verdicts.follow.insert(aspect.clone());
                continue;
            }
            let can_write = baseline.escrow.as_ref().is_some_and(|it| !it.lacks.contains(aspect));
            let lacking = overwrite && !matches!(difference, Difference::Set(_));
            let mode = if aspect.is_revertible() || lacking {
                mode(selection.on_config_change, overwrite, can_write)
            } else {
                OnChange::Follow
            };
            let verdict = match (difference, mode) {
                (Difference::Stripped, _) if can_write && undoes_deletions => {
                    &mut verdicts.put_back
                }
                (_, OnChange::Revert)
                    if aspect.is_date() && !baseline.settings.contains_key(aspect) =>
                {
                    &mut verdicts.report
                }
                (_, OnChange::Revert) => &mut verdicts.put_back,
                (Difference::Unsettled { .. }, _) if !accepted => continue,
                (Difference::Stripped, _) | (_, OnChange::Report) => &mut verdicts.report,
                (_, OnChange::Follow) => &mut verdicts.follow,
            };
            verdict.insert(aspect.clone());
        }
        let rotates = baseline.settings.contains_key(&Aspect::Rotation)
            || secret.settings.contains_key(&Aspect::Rotation);
        verdicts.value = (secret.version != baseline.version).then(|| {
            match mode(selection.on_value_change, insists, baseline.escrow.is_some()) {
                _ if baseline.version.is_none() => OnChange::Follow,
                // Rotation has changed the password elsewhere too, so the old one is dead.
                OnChange::Revert if rotates && !insists => OnChange::Report,
                OnChange::Revert if self.policy.quirks.cannot_rewind => OnChange::Report,
                OnChange::Follow if secret.version.is_none() => OnChange::Report,
                mode => mode,
            }
        });
        verdicts
    }

    fn put_back(
        &self,
        secret: &Secret,
        verdicts: &Verdicts,
        differences: &Differences,
    ) -> Option<Plan> {
        let (mut aspects, mut value) =
            (verdicts.put_back.clone(), verdicts.value == Some(OnChange::Revert));
        if aspects.is_empty() && !value {
            return None;
        }
        if secret.rotating {
            aspects.retain(|aspect| !matches!(aspect, Aspect::Rotation | Aspect::Key));
            value = false;
            if aspects.is_empty() {
                return Some(
                    Step::Fail(waiting("a rotation is in progress, and is not disturbed")).into(),
                );
            }
        }
        let reverts = value || aspects.iter().any(|it| differences[it] != Difference::Stripped);
        let (identity, current) = (secret.identity.clone(), secret.version.clone());
        Some(self.write(Write::Reapply(Reapply { identity, aspects, value, current }), reverts))
    }

    /// The snapshot that `target` needs, if it needs one and one can be made.
    fn order(
        &self,
        secret: &Secret,
        selection: &Selection,
        baseline: &Baseline,
        target: &Baseline,
    ) -> Option<Order> {
        let key = self.policy.sealing_key()?;
        let last = baseline.escrow.as_ref();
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
        fresh.retain(|aspect, setting| target.settings.get(aspect) == Some(&setting.digest));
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
        wanted.then(|| Order { baseline: target.clone(), key, value, fresh, kept, lacks })
    }

    fn rest(
        &self,
        secret: &Secret,
        baseline: &Baseline,
        verdicts: Verdicts,
        differences: &Differences,
    ) -> Step {
        let unsettled = differences.iter().filter_map(|(aspect, difference)| match difference {
            Difference::Unsettled { since } if !verdicts.follow.contains(aspect) => Some(*since),
            _ => None,
        });
        let unverified = baseline
            .escrow
            .as_ref()
            .is_some_and(|it| self.now.duration_since(it.verified) >= VERIFY_AFTER);
        let value = secret.version.clone().filter(|_| verdicts.value == Some(OnChange::Report));
        if let Some(since) = unsettled.min() {
            Step::Wait { why: Delay::Settle, until: since + self.policy.config.settle }
        } else if unverified && secret.read_directly && self.policy.sealing_key().is_some() {
            self.attempt(Work::Verify)
        } else if secret.settings.contains_key(&Aspect::Disabled) {
            Step::Report(Drift::Disabled)
        } else if secret.version.is_none() {
            Step::Report(Drift::NoValue)
        } else if value.is_some() || !verdicts.report.is_empty() {
            Step::Report(Drift::Differs { value, aspects: verdicts.report })
        } else {
            Step::Healthy
        }
    }
}

impl Verdicts {
    /// The baseline with what is followed taken into it, and so with no snapshot.
    fn followed(&self, baseline: &Baseline, secret: &Secret) -> Baseline {
        let mut target = Baseline { escrow: None, ..baseline.clone() };
        if self.value == Some(OnChange::Follow) {
            target.version.clone_from(&secret.version);
        }
        for aspect in &self.follow {
            match secret.settings.get(aspect) {
                Some(setting) => target.settings.insert(aspect.clone(), setting.digest.clone()),
                None => target.settings.remove(aspect),
            };
        }
        target
    }
}
