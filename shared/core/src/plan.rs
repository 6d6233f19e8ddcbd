//! The planner: from the policy, the record and one observation to the next step.
//!
//! Jobs, sweeps and the `plan` command all decide here.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use crate::{
    Baseline, Cause, Condition, Drift, Fault, FaultKind, Identity, Intent, Mandate, Observation,
    OnDelete, ParkReason, Pause, Policy, Record, Retirement, Secret, Selection, Tags, Text,
    Unselected,
};

/// The fight guard: this many repairs within [`FIGHT_WINDOW`] park the next.
const FIGHT_LIMIT: usize = 3;
pub(crate) const FIGHT_WINDOW: SignedDuration = SignedDuration::from_hours(1);

/// How long an accepted write may stay invisible before it is made again.
const VISIBLE_WITHIN: SignedDuration = SignedDuration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub step: Step,
    pub selection: Option<Selection>,
    /// The live secret to take as the baseline.
    pub follow: Option<Baseline>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Not undrift's business.
    Ignore(Unselected),
    /// Parked or retired, and nothing seen changes that.
    Stay,
    Healthy,
    Report(Drift),
    Retire(Retirement),
    /// The one step that writes to the store.
    Recover {
        identity: Identity,
        stamp: Option<Timestamp>,
    },
    Hold(Pause),
    /// Gone, but a deploy may be about to take the name.
    Wait {
        until: Timestamp,
    },
    /// Nothing can be concluded: count the failure and look again.
    Fail(Fault),
    Park(Cause),
}

pub fn plan(policy: &Policy, record: &Record, observation: &Observation, now: Timestamp) -> Plan {
    let case = Case { policy, record, now };
    let mut plan = match case.blindness(observation) {
        Some(fault) => Step::Fail(fault).into(),
        None => case.decide(observation),
    };
    // Only a redrive or `restore` restarts a parked repair, and a retired secret has none.
    let at_rest = matches!(record.condition, Condition::Parked(_) | Condition::Retired(_));
    if at_rest && plan.step.is_repair() {
        plan.step = Step::Stay;
    }
    plan
}

impl Step {
    pub(crate) fn is_repair(&self) -> bool {
        matches!(
            self,
            Self::Recover { .. }
                | Self::Hold(_)
                | Self::Wait { .. }
                | Self::Fail(_)
                | Self::Park(_)
        )
    }
}

impl From<Step> for Plan {
    fn from(step: Step) -> Self {
        Self { step, selection: None, follow: None }
    }
}

struct Case<'a> {
    policy: &'a Policy,
    record: &'a Record,
    now: Timestamp,
}

impl Case<'_> {
    /// Why an observation proves nothing, if it does not.
    fn blindness(&self, observation: &Observation) -> Option<Fault> {
        let waiting = |message| Some(Fault::new(FaultKind::Waiting, message));
        let accepted = self.record.baseline.as_ref().and_then(|baseline| baseline.changed);
        let seen = observation.secret().and_then(|secret| secret.changed);
        match (observation, seen.zip(accepted)) {
            (Observation::Unreadable(fault), _) => Some(fault.clone()),
            (Observation::InTransition, _) => waiting("the store is still changing the secret"),
            (_, Some((seen, accepted))) if seen < accepted && !self.asked() => {
                waiting("the store shows the secret as it was before its last known change")
            }
            _ => None,
        }
    }

    fn decide(&self, observation: &Observation) -> Plan {
        let live = match observation {
            Observation::Live(secret) => Some(secret),
            _ => None,
        };
        let selected = self.select(observation.secret());
        if let Some(plan) = self.stay_retired(live, selected.is_ok()) {
            return plan;
        }
        let namesake = observation.secret().is_some_and(|secret| self.is_namesake(secret));
        let on_delete = match &selected {
            _ if self.asked() && live.is_none() => OnDelete::Repair,
            Ok(selection) => selection.on_delete,
            Err(why) => return self.unselected(why.clone(), namesake).into(),
        };
        let step = match observation {
            Observation::Live(secret) => Self::live(secret, namesake),
            Observation::Recoverable { secret, stamp } => self.deleted(secret, *stamp, on_delete),
            _ => self.gone(on_delete),
        };
        // A stranger under the name lends the record neither its tags nor its version.
        if step == Step::Report(Drift::Replaced) {
            return step.into();
        }
        Plan { step, selection: selected.ok(), follow: live.map(Baseline::from) }
    }

    fn live(secret: &Secret, namesake: bool) -> Step {
        match (&secret.owner, &secret.version) {
            (Some(owner), _) => Step::Report(Drift::NotOurs(owner.clone())),
            (None, None) if namesake => Step::Report(Drift::Replaced),
            (None, None) => Step::Report(Drift::NoValue),
            (None, Some(_)) => Step::Healthy,
        }
    }

    fn deleted(&self, secret: &Secret, stamp: Option<Timestamp>, on_delete: OnDelete) -> Step {
        match (&secret.owner, &self.record.baseline) {
            (Some(owner), _) => Step::Report(Drift::NotOurs(owner.clone())),
            _ if self.asked() => self.recover(secret, stamp),
            (_, None) => Step::Report(Drift::DeletedBeforeFirstSight),
            _ if self.is_namesake(secret) => Step::Report(Drift::Replaced),
            _ if on_delete == OnDelete::Report => Step::Report(Drift::Deleted),
            _ => self.recover(secret, stamp),
        }
    }

    fn gone(&self, on_delete: OnDelete) -> Step {
        let Some(baseline) = &self.record.baseline else {
            return match self.record.condition {
                Condition::Untracked => Step::Ignore(Unselected::NoMatch),
                _ => Step::Retire(Retirement::NeverSeenLive),
            };
        };
        if on_delete == OnDelete::Report || baseline.owner.is_some() {
            return Step::Report(Drift::Purged);
        }
        let since = self.record.incident().and_then(|incident| incident.gone_since);
        let until = since.unwrap_or(self.now) + self.policy.config.recreate_after;
        match self.record.held_by(self.policy, self.now) {
            Some(pause) => Step::Hold(pause.clone()),
            None if self.now < until => Step::Wait { until },
            None => park(
                ParkReason::Lost,
                "it was deleted beyond recovery, and undrift holds no copy of its value",
            ),
        }
    }

    /// The write, unless something stands in its way.
    fn recover(&self, secret: &Secret, stamp: Option<Timestamp>) -> Step {
        let incident = self.record.incident();
        let mut repairs = self.record.repairs.iter().filter(|at| self.is_recent(**at)).count();
        if let Some(Intent::Recover { stamp: undone, accepted: Some(accepted), .. }) =
            incident.and_then(|incident| incident.intent.as_ref())
        {
            if *undone != stamp {
                // The last write held, and the secret was deleted again before it was seen live.
                repairs += 1;
            } else if self.now < *accepted + VISIBLE_WITHIN {
                let message = "the restore was accepted and does not show yet";
                return Step::Fail(Fault::new(FaultKind::Waiting, message));
            }
        }
        let spent = incident.map_or(0, |incident| incident.attempts);
        if let Some(pause) = self.record.held_by(self.policy, self.now) {
            Step::Hold(pause.clone())
        } else if repairs >= FIGHT_LIMIT {
            park(ParkReason::Contested, self.contest(repairs))
        } else if spent >= self.policy.config.retry.attempts {
            park(ParkReason::Exhausted, format!("it is still deleted after {spent} attempts"))
        } else {
            Step::Recover { identity: secret.identity.clone(), stamp }
        }
    }

    fn contest(&self, repairs: usize) -> String {
        let recent = self.record.deletions().filter(|(heard, _)| self.is_recent(*heard));
        let authors: BTreeSet<&str> = recent.map(|(_, actor)| actor.principal.as_str()).collect();
        let authors = if authors.is_empty() {
            "someone whom no event has named".to_owned()
        } else {
            Vec::from_iter(authors).join(", ")
        };
        format!("it was restored {repairs} times in an hour and keeps being deleted by {authors}")
    }

    /// A secret new to undrift stands on its own tags. A protected one also has those remembered.
    fn select(&self, secret: Option<&Secret>) -> Result<Selection, Unselected> {
        let (id, remembered) = (&self.record.secret, &self.record.tags);
        let retired = matches!(self.record.condition, Condition::Retired(_));
        match secret {
            Some(secret) if retired || self.is_namesake(secret) => {
                self.policy.select(id, &secret.tags)
            }
            Some(secret) => self.policy.reselect(id, remembered, &secret.tags),
            None => self.policy.reselect(id, remembered, &Tags::new()),
        }
    }

    fn unselected(&self, why: Unselected, namesake: bool) -> Step {
        match why {
            _ if !self.record.is_tracked() => Step::Ignore(why),
            Unselected::Off => Step::Retire(Retirement::TaggedOff),
            _ if namesake && self.select(None).is_ok() => Step::Report(Drift::Replaced),
            _ => Step::Retire(Retirement::Deselected),
        }
    }

    /// The plan for a secret whose retirement holds, or resumes now that a `restore` is done.
    fn stay_retired(&self, live: Option<&Secret>, selected: bool) -> Option<Plan> {
        let mandate = self.record.incident().map(|incident| &incident.mandate);
        let (step, retirement) = match (&self.record.condition, mandate) {
            (Condition::Retired(retirement), _) => (Step::Stay, retirement),
            (_, Some(Mandate::Operator { retired: Some(retirement) })) if live.is_some() => {
                (Step::Retire(retirement.clone()), retirement)
            }
            _ => return None,
        };
        match live.filter(|_| selected) {
            Some(_) if !matches!(retirement, Retirement::Command { .. }) => None,
            // The identity is followed so that each namesake is announced once.
            Some(secret) if self.record.baseline.is_none() || self.is_namesake(secret) => {
                Some(Plan { follow: Some(secret.into()), ..step.into() })
            }
            _ => Some(step.into()),
        }
    }

    fn asked(&self) -> bool {
        self.record.incident().is_some_and(|incident| incident.mandate != Mandate::Policy)
    }

    fn is_namesake(&self, secret: &Secret) -> bool {
        self.record.baseline.as_ref().is_some_and(|known| known.identity != secret.identity)
    }

    fn is_recent(&self, at: Timestamp) -> bool {
        self.now.duration_since(at) < FIGHT_WINDOW
    }
}

fn park(reason: ParkReason, detail: impl Into<Text>) -> Step {
    Step::Park(Cause { reason, detail: detail.into() })
}
