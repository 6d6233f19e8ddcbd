//! What a person can ask of one record.

use jiff::Timestamp;

use crate::{
    Baseline, Concern, Condition, Differences, Drift, Event, Identity, Incident, Mandate,
    Observation, ParkReason, Pause, Record, Retirement, Selection, Sight, Text, VersionId, Wish,
};

/// Why a request does not apply to the secret as it is.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it is not retired")]
    NotRetired,
    #[error("its retirement ends when a rule or its tag selects it again ({0})")]
    NotRetiredByCommand(Retirement),
    #[error("it is retired")]
    Retired,
    #[error("it is not live, so there is nothing to accept")]
    NotLive,
    #[error(
        "this store cannot put an older version or a predecessor over a secret that holds the name: `undrift accept` takes it as it is"
    )]
    CannotRewind,
    #[error("it is gone for good, and undrift holds no copy of its value")]
    Purged,
    #[error(
        "escrow holds no version `{0}`: `undrift status` with its name lists those that it does"
    )]
    NoSuchVersion(Text),
}

impl Record {
    /// Starts to track a selected secret on the strength of a listing, or of an operator's own
    /// read. From here on a deletion is repaired, even if no job has seen the secret live.
    pub fn first_sight(&mut self, selection: Selection, seen: &Observation, now: Timestamp) {
        if self.is_tracked() {
            return;
        }
        if let Observation::Live(secret) = seen {
            self.baseline = Some(Baseline::from(secret));
            self.accepted = Some(secret.identity.clone());
        }
        self.sight = seen.secret().map(|secret| Sight::of(secret, Differences::new()));
        self.watched = selection.only_watches();
        self.tags = selection.tags;
        self.enter(Condition::Unchecked);
        self.note(now, Event::Enrolled);
    }

    /// Opens a fresh round that no backoff, guard or report-only setting holds back.
    pub fn ask_restore(&mut self, by: Text, version: Option<VersionId>, now: Timestamp) {
        let earlier = self.incident().and_then(Incident::wish).cloned().unwrap_or_default();
        // Only a namesake that has been reported is overwritten, never one that just appeared.
        let reported = self.sight.as_ref().filter(|_| self.reported == Some(Drift::Replaced));
        let wish = Wish {
            version: version.clone(),
            overwrite: reported
                .filter(|_| self.escrowed().is_some())
                .map(|it| it.identity.clone())
                .or(earlier.overwrite),
            retired: match &self.condition {
                Condition::Retired(retirement) => Some(retirement.clone()),
                _ => earlier.retired,
            },
        };
        self.start_afresh(Mandate::Operator(wish), now);
        self.note(now, Event::RestoreAsked { by, version });
    }

    /// Has the next check take the live secret with this identity as the baseline.
    pub fn accept(&mut self, identity: Identity, by: Text, now: Timestamp) -> Result<(), Refusal> {
        let interrupted =
            self.incident().and_then(Incident::wish).is_some_and(|it| it.retired.is_some());
        if interrupted || matches!(self.condition, Condition::Retired(_)) {
            return Err(Refusal::Retired);
        }
        // A snapshot that does not open parks it at once, so the next is made without that one.
        if let Condition::Parked(parked) = &self.condition
            && (parked.cause.reason == ParkReason::Refused
                && parked.incident.concern != Concern::Presence)
            && let Some(baseline) = &mut self.baseline
            && baseline.escrow.take().is_some()
        {
            self.superseded.get_or_insert(now);
        }
        self.accepted = Some(identity);
        self.sight.iter_mut().for_each(|sight| sight.differences.clear());
        self.repairs.clear();
        // A write that has been made is still to be announced, though nothing more is put back.
        let unannounced = self.incident().filter(|it| it.has_written());
        let round =
            unannounced.map(|it| Incident { down_since: None, ..it.reopen(now, Mandate::Policy) });
        self.enter(round.map_or(Condition::Unchecked, |it| Condition::Repairing(it.into())));
        self.note(now, Event::Accepted { by });
        Ok(())
    }

    fn start_afresh(&mut self, mandate: Mandate, now: Timestamp) {
        let round = match self.incident() {
            Some(incident) => incident.reopen(now, mandate),
            None => Incident::open(now, mandate),
        };
        self.enter(Condition::Repairing(Box::new(round)));
        self.repairs.clear();
    }

    /// Disowns the snapshot of a retired secret, and has the next job erase all of its escrow.
    pub fn forget(&mut self, by: Text, now: Timestamp) {
        if let Some(baseline) = &mut self.baseline {
            baseline.escrow = None;
        }
        if self.forgotten.replace(now).is_none() {
            self.note(now, Event::Forgotten { by });
        }
    }

    pub fn retire(&mut self, by: Text, reason: Option<Text>, now: Timestamp) {
        if !matches!(self.condition, Condition::Retired(Retirement::Command { .. })) {
            self.end_protection(Retirement::Command { by, reason }, now);
        }
    }

    pub fn reinstate(&mut self, by: Text, now: Timestamp) -> Result<(), Refusal> {
        // A restore of it may be under way, which would end by retiring it again.
        if let Some(Incident { mandate: Mandate::Operator(wish), .. }) =
            self.condition.incident_mut()
            && wish.retired.take_if(|it| matches!(it, Retirement::Command { .. })).is_some()
        {
            self.note(now, Event::Reinstated { by: Some(by) });
            return Ok(());
        }
        match &self.condition {
            Condition::Retired(Retirement::Command { .. }) => {
                self.enter(Condition::Unchecked);
                self.note(now, Event::Reinstated { by: Some(by) });
                Ok(())
            }
            Condition::Retired(other) => Err(Refusal::NotRetiredByCommand(other.clone())),
            _ => Err(Refusal::NotRetired),
        }
    }

    pub fn hold(&mut self, pause: Pause, now: Timestamp) {
        self.pause = Some(pause.clone());
        self.note(now, Event::Paused { pause });
    }

    pub fn release(&mut self, by: Text, now: Timestamp) {
        if self.pause.take().is_some_and(|pause| now < pause.until) {
            self.note(now, Event::Resumed { by });
        }
    }

    /// Frees the leases of a worker that is known to be dead.
    pub fn break_leases(&mut self) {
        self.reclaim_lease();
        for owed in &mut self.outbox {
            owed.claim = None;
        }
    }
}
