//! Writing a plan, and the result of a write, into the record.

use jiff::{SignedDuration, Timestamp};

use crate::plan::FIGHT_WINDOW;
use crate::{
    Baseline, Cause, Channel, Condition, Delay, Drift, Event, Fault, FaultKind, Incident, Intent,
    Lease, Mandate, Next, Nonce, Observation, Parked, Plan, Policy, Record, Retirement, Step, plan,
};

/// The circumstances of one step, which the engine supplies so that this crate needs no clock and
/// no source of randomness.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    /// When the observation began.
    pub now: Timestamp,
    pub job: Nonce,
    /// What the worker takes if it is to write.
    pub lease: Lease,
    /// Becomes the redrive token, or the jitter.
    pub random: Nonce,
}

impl Record {
    /// Records a plan. For [`Step::Recover`] that is the intent, the attempt and the lease, all of
    /// which must be saved before the store is called.
    pub fn apply(&mut self, policy: &Policy, plan: Plan, observation: &Observation, turn: Turn) {
        let now = turn.now;
        if !self.is_tracked() {
            // Whether an unreadable stranger is protected is for the sweep to tell, from its tags.
            if matches!(plan.step, Step::Ignore(_) | Step::Fail(_)) {
                return;
            }
            self.note(now, Event::Enrolled);
        }
        self.lease = None;
        self.doubted = None;
        if let Some(selection) = plan.selection {
            self.tags = selection.tags;
        }
        let answered = observation.secret().is_some() || *observation == Observation::Gone;
        if answered && !matches!(plan.step, Step::Fail(_)) {
            self.checked = Some(now);
            self.take_in(&plan.step, plan.follow, observation, now);
        }
        match plan.step {
            Step::Ignore(_) => {}
            Step::Stay => {
                if let Condition::Parked(parked) = &mut self.condition {
                    parked.looked = now;
                }
            }
            Step::Healthy => self.enter(Condition::Healthy),
            Step::Report(drift) => self.report(drift, now),
            Step::Retire(retirement) => self.end_protection(retirement, now),
            Step::Recover { identity, stamp } => {
                let mut incident = self.incident_at(observation, now);
                incident.attempts += 1;
                incident.next = None;
                incident.intent = Some(Intent::Recover { identity, stamp, accepted: None });
                self.lease = Some(turn.lease);
                self.enter(Condition::Repairing(Box::new(incident)));
            }
            Step::Hold(pause) => {
                let until = pause.until;
                if self.next().is_none_or(|next| next.why != Delay::Pause) {
                    self.note(now, Event::Held { pause });
                }
                self.delay(self.incident_at(observation, now), Delay::Pause, until, turn);
            }
            Step::Wait { until } => {
                self.delay(self.incident_at(observation, now), Delay::Grace, until, turn);
            }
            Step::Fail(fault) => self.fail(policy, &fault, turn),
            Step::Park(cause) => self.park(self.incident_at(observation, now), cause, turn),
        }
        if matches!(observation, Observation::Live(_)) && self.checked == Some(now) {
            self.deleted_by = None;
        }
    }

    /// Records how a write went and what was seen after it. A repair is done when it is seen to
    /// be, whatever the call returned. Does nothing unless the worker still has the lease.
    pub fn conclude(
        &mut self,
        policy: &Policy,
        written: &Result<(), Fault>,
        after: &Observation,
        turn: Turn,
    ) {
        if self.lease.take_if(|lease| lease.worker == turn.lease.worker).is_none() {
            return;
        }
        // It may have been retired while the write was in flight.
        let Condition::Repairing(incident) = &mut self.condition else {
            return;
        };
        match (written, &mut incident.intent) {
            (Ok(()), Some(Intent::Recover { accepted, .. })) => *accepted = Some(turn.now),
            (Err(fault), intent) if fault.kind != FaultKind::Transient => *intent = None,
            _ => {}
        }
        let mut plan = plan(policy, self, after, turn.now);
        let undone = after.secret().is_some() && !matches!(after, Observation::Live(_));
        match (written, &plan.step) {
            // The write's own fault says more than the sight of a secret that is still deleted.
            (Err(fault), step) if undone && step.is_repair() || matches!(step, Step::Fail(_)) => {
                plan.step = Step::Fail(fault.clone());
                self.refund();
            }
            (Ok(()), Step::Fail(fault)) if fault.kind != FaultKind::Waiting => self.refund(),
            // Deleted again already. One pass makes one write, so the next pass takes it up.
            (Ok(()), Step::Recover { .. }) => {
                let again = "it was deleted again as soon as it was restored";
                plan.step = Step::Fail(Fault::new(FaultKind::Waiting, again));
            }
            _ => {}
        }
        self.apply(policy, plan, after, turn);
    }

    /// Takes back the attempt that the intent counted, for the failure table to charge instead.
    pub(crate) fn refund(&mut self) {
        if let Condition::Repairing(incident) = &mut self.condition {
            incident.attempts = incident.attempts.saturating_sub(1);
        }
    }

    /// Notes what a trusted observation shows to have happened since the last one.
    fn take_in(
        &mut self,
        step: &Step,
        follow: Option<Baseline>,
        seen: &Observation,
        now: Timestamp,
    ) {
        self.repairs.retain(|at| now.duration_since(*at) < FIGHT_WINDOW);
        let retired = matches!(self.condition, Condition::Retired(_));
        if retired && *step != Step::Stay {
            self.note(now, Event::Reinstated { by: None });
        }
        if let Some(event) = self.outcome(seen, now) {
            if matches!(event, Event::Restored { .. }) {
                self.repairs.push(now);
            }
            self.announce(now, event);
        } else if let Condition::Repairing(incident) = &mut self.condition
            && let Observation::Recoverable { stamp, .. } = seen
            && let Some(Intent::Recover { stamp: undone, accepted: Some(at), .. }) = incident.intent
            && undone != *stamp
        {
            incident.intent = None;
            self.repairs.push(at);
        }
        let Some(new) = follow else { return };
        let (identity, version) = (new.identity.clone(), new.version.clone());
        match (self.baseline.replace(new), version) {
            (Some(old), _) if old.identity != identity => match step {
                Step::Stay | Step::Retire(_) => {
                    drop(self.announce(now, Event::Namesake { identity }));
                }
                _ => drop(self.announce(now, Event::Replaced { identity })),
            },
            (Some(old), Some(version)) if old.version.as_ref() != Some(&version) => {
                self.note(now, Event::NewValue { version });
            }
            _ => {}
        }
    }

    /// How the incident ended, if the secret that it is about is live and anyone needs telling.
    fn outcome(&self, seen: &Observation, now: Timestamp) -> Option<Event> {
        let (incident, Observation::Live(secret)) = (self.incident()?, seen) else {
            return None;
        };
        let parked = matches!(self.condition, Condition::Parked(_));
        let same = self.baseline.as_ref().is_none_or(|known| known.identity == secret.identity);
        match &incident.intent {
            Some(Intent::Recover { identity, .. }) if !parked && *identity == secret.identity => {
                Some(Event::Restored {
                    identity: identity.clone(),
                    took: incident
                        .down_since
                        .map_or(SignedDuration::ZERO, |at| now.duration_since(at)),
                    deleted_by: self.deleted_by.clone(),
                })
            }
            _ if same && (parked || incident.down_since.is_some()) => Some(Event::Resolved),
            _ => None,
        }
    }

    fn report(&mut self, drift: Drift, now: Timestamp) {
        let condition = Condition::Drifted(drift.clone());
        // A failed read in between does not make the same drift news again.
        let told = self.history.iter().rev().find_map(|entry| match &entry.event {
            Event::Drifted { drift, .. } => Some(Some(drift)),
            Event::Failed { .. } | Event::Redriven | Event::Parked { .. } => None,
            _ => Some(None),
        });
        let unreadable = self.incident().is_some_and(|incident| incident.down_since.is_none());
        if self.condition != condition && !(unreadable && told == Some(Some(&drift))) {
            // These two are how a secret was made, not something that happened to it.
            let inborn = matches!(drift, Drift::NoValue | Drift::NotOurs(_));
            let event = Event::Drifted { drift, deleted_by: self.deleted_by.clone() };
            if inborn && self.condition != Condition::Healthy {
                self.note(now, event);
            } else {
                self.announce(now, event);
            }
        }
        self.enter(condition);
    }

    pub(crate) fn end_protection(&mut self, retirement: Retirement, now: Timestamp) {
        let resumed = Mandate::Operator { retired: Some(retirement.clone()) };
        if self.incident().is_none_or(|incident| incident.mandate != resumed) {
            self.announce(now, Event::Retired { retirement: retirement.clone() });
        }
        self.enter(Condition::Retired(retirement));
    }

    fn open_incident(&self, now: Timestamp) -> Incident {
        self.incident().cloned().unwrap_or_else(|| Incident::open(now, Mandate::Policy))
    }

    /// The incident, brought up to date with the sight of a secret that is not live.
    fn incident_at(&self, seen: &Observation, now: Timestamp) -> Incident {
        let mut incident = self.open_incident(now);
        incident.down_since.get_or_insert(now);
        incident.gone_since =
            (*seen == Observation::Gone).then(|| incident.gone_since.unwrap_or(now));
        incident
    }

    /// One job comes back for an incident, however many ask about it meanwhile.
    fn delay(&mut self, mut incident: Incident, why: Delay, at: Timestamp, turn: Turn) {
        let carried = incident.next.filter(|next| (next.why, next.at) == (why, at));
        incident.next = carried.or(Some(Next { at, job: turn.job, why }));
        self.enter(Condition::Repairing(Box::new(incident)));
    }

    fn fail(&mut self, policy: &Policy, fault: &Fault, turn: Turn) {
        let mut incident = self.open_incident(turn.now);
        let spent = incident.attempts;
        let verdict =
            incident.charge(fault, &policy.config.retry, turn.now, turn.random.fraction());
        if incident.attempts > spent {
            let (attempt, fault) = (incident.attempts, fault.message.clone());
            self.note(turn.now, Event::Failed { attempt, fault });
        }
        match verdict {
            // Counted from the failure, not from the start of a call that may have hung.
            Ok(delay) => self.delay(incident, Delay::Backoff, turn.lease.taken + delay, turn),
            Err(cause) => self.park(incident, cause, turn),
        }
    }

    fn park(&mut self, mut incident: Incident, cause: Cause, turn: Turn) {
        incident.next = None;
        let event = Event::Parked { cause: cause.clone(), deleted_by: self.deleted_by.clone() };
        self.enter(Condition::Parked(Box::new(Parked {
            since: turn.now,
            looked: turn.now,
            cause,
            token: turn.random,
            job: turn.job,
            incident,
        })));
        let entry = self.announce(turn.now, event);
        self.owe(Channel::DeadLetter, entry);
    }
}
