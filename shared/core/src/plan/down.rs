//! The plan for a secret that is not live.

use jiff::{SignedDuration, Timestamp};

use super::{Case, Plan, Step, park};
use crate::{
    Baseline, Delay, Drift, Identity, OnDelete, ParkReason, Retirement, Secret, Selection, Write,
};

/// Under `retired_by`, how long a deletion of unknown authorship waits for its event.
const AUTHOR_WAIT: SignedDuration = SignedDuration::from_mins(5);

impl Case<'_> {
    pub(super) fn deleted(
        &self,
        secret: &Secret,
        stamp: Option<Timestamp>,
        selection: &Selection,
    ) -> Plan {
        let recover =
            || self.write(Write::Recover { identity: secret.identity.clone(), stamp }, false);
        let step = match (&secret.owner, &self.record.baseline) {
            (Some(owner), _) => Step::Report(Drift::NotOurs(owner.clone())),
            _ if self.wish().is_some() => return recover(),
            (_, None) if selection.required.is_none() => {
                Step::Report(Drift::DeletedBeforeFirstSight)
            }
            _ if self.is_namesake(secret) => Step::Report(Drift::Replaced),
            _ => match self.leave_deleted(&secret.identity, selection, Drift::Deleted) {
                Some(step) => step,
                None => return recover(),
            },
        };
        step.into()
    }

    pub(super) fn gone(&self, selection: &Selection) -> Plan {
        let Some(baseline) = &self.record.baseline else {
            return self.never_live(selection);
        };
        if baseline.owner.is_some() {
            return Step::Report(Drift::Purged).into();
        }
        if self.wish().is_none() {
            if let Some(step) = self.leave_deleted(&baseline.identity, selection, Drift::Purged) {
                return step.into();
            }
            let since = self.record.incident().and_then(|incident| incident.gone_since);
            let until = since.unwrap_or(self.now) + self.policy.config.recreate_after;
            if self.now < until {
                return Step::Wait { why: Delay::Grace, until }.into();
            }
        }
        match self.loss(baseline) {
            None => self.write(Write::Recreate, true),
            // Whoever paused it may be about to create it again.
            Some(why) => self.pause().unwrap_or(park(ParkReason::Lost, why)).into(),
        }
    }

    fn never_live(&self, selection: &Selection) -> Plan {
        let step = match (&selection.required, &self.record.sight) {
            (None, _) if !self.record.is_tracked() => Step::Ignore(crate::Unselected::NoMatch),
            (None, _) => Step::Retire(Retirement::NeverSeenLive),
            // It had a value once, so none is invented for it.
            (Some(_), Some(_)) => {
                park(ParkReason::Lost, "it was gone before it was ever seen live")
            }
            (Some(required), None) => match required.create {
                Some(spec) if selection.on_delete == OnDelete::Repair => {
                    return self.write(Write::Create { random: spec.random }, false);
                }
                _ => Step::Report(Drift::Missing),
            },
        };
        step.into()
    }

    /// The reason to leave a deletion alone, for good or for now.
    fn leave_deleted(
        &self,
        identity: &Identity,
        selection: &Selection,
        drift: Drift,
    ) -> Option<Step> {
        let of_this_secret =
            |it: &&crate::Actor| it.target.as_ref().is_none_or(|it| it == identity);
        let author = self.record.deleted_by.as_deref().filter(of_this_secret);
        let since = self.record.incident().and_then(|incident| incident.down_since);
        let until = since.unwrap_or(self.now) + AUTHOR_WAIT;
        match author {
            Some(actor)
                if actor.target.is_some() && selection.retired_by.iter().any(|it| actor.is(it)) =>
            {
                Some(Step::Retire(Retirement::DeletedBy(actor.principal.clone())))
            }
            _ if selection.on_delete == OnDelete::Report => Some(Step::Report(drift)),
            None if !selection.retired_by.is_empty() && self.now < until => {
                Some(Step::Wait { why: Delay::Author, until })
            }
            _ => None,
        }
    }

    /// Why escrow cannot bring it back, if it cannot.
    fn loss(&self, baseline: &Baseline) -> Option<String> {
        let gone = "it was deleted beyond recovery";
        if !baseline.escrow.as_ref().is_some_and(|copy| copy.has_value) {
            return Some(format!("{gone}, and undrift holds no copy of its value"));
        }
        let last = self.record.sight.as_ref().filter(|_| self.wish().is_none())?;
        let newer = if last.identity != baseline.identity {
            "another secret that has had the name since"
        } else if last.version != baseline.version {
            "a version that it has seen"
        } else {
            return None;
        };
        Some(format!(
            "{gone}, and the copy in escrow is older than {newer}; `undrift restore` uses it anyway"
        ))
    }
}
