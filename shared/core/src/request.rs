//! What a person can ask of one record.

use jiff::Timestamp;

use crate::{
    Baseline, Condition, Event, Incident, Mandate, Observation, Pause, Record, Retirement,
    Selection, Text,
};

/// Why a request does not apply to the secret as it is.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it is not retired")]
    NotRetired,
    #[error("its retirement ends when a rule or its tag selects it again ({0})")]
    NotRetiredByCommand(Retirement),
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
        }
        self.tags = selection.tags;
        self.enter(Condition::Unchecked);
        self.note(now, Event::Enrolled);
    }

    /// Opens a fresh round that no backoff, guard or report-only setting holds back.
    pub fn ask_restore(&mut self, by: Text, now: Timestamp) {
        let mandate = match (&self.condition, self.incident()) {
            (Condition::Retired(retirement), _) => {
                Mandate::Operator { retired: Some(retirement.clone()) }
            }
            (_, Some(incident)) if incident.mandate != Mandate::Policy => incident.mandate.clone(),
            _ => Mandate::Operator { retired: None },
        };
        let round = match self.incident() {
            Some(incident) => incident.reopen(now, mandate),
            None => Incident::open(now, mandate),
        };
        self.enter(Condition::Repairing(Box::new(round)));
        self.repairs.clear();
        self.note(now, Event::RestoreAsked { by });
    }

    pub fn retire(&mut self, by: Text, reason: Option<Text>, now: Timestamp) {
        if !matches!(self.condition, Condition::Retired(Retirement::Command { .. })) {
            self.end_protection(Retirement::Command { by, reason }, now);
        }
    }

    pub fn reinstate(&mut self, by: Text, now: Timestamp) -> Result<(), Refusal> {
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
        self.lease = None;
        for owed in &mut self.outbox {
            owed.claim = None;
        }
    }
}
