//! One job, from its record to its outcome.

use jiff::Timestamp;
use tracing::{info, warn};
use undrift_core::{
    Event, FaultKind, Gate, Identity, Job, Lease, Nonce, Observation, Policy, Record, Step, Turn,
    plan,
};

use crate::ledger::{Held, Tries};
use crate::{Engine, Error};

/// What became of a job whose record is safely saved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Done,
    /// The record holds this time too, so the sweep can stand in for the job.
    RetryAt(Timestamp),
}

/// One delivery of one job.
pub(crate) struct Worker<'a> {
    pub engine: &'a Engine,
    pub job: &'a Job,
    pub id: Nonce,
}

/// What steps 1 to 5 left to do.
enum Decision {
    Stop(Outcome),
    Recover(Identity, Policy),
}

impl Worker<'_> {
    pub async fn run(&self) -> Result<Outcome, Error> {
        let mut tries = Tries::default();
        let (mut held, decision, entries) = loop {
            let (config, mut held) = futures::try_join!(
                self.engine.config(),
                self.engine.read_record(&self.job.secret)
            )?;
            let before = held.value.clone();
            let decision =
                self.decide(self.engine.policy_of(config, None), &mut held.value).await?;
            let entries = before.history.last().map_or(0, |entry| entry.number);
            held.value.claim_outbox(self.lease());
            if held.value == before || !held.value.is_tracked() {
                break (held, decision, entries);
            }
            // 5. For a write to the store, this saves the intent, the attempt and the lease.
            match self.engine.write_record(&mut held).await {
                Ok(()) => break (held, decision, entries),
                Err(error) => tries.spend(error)?,
            }
        };
        let outcome = match decision {
            Decision::Stop(outcome) => outcome,
            Decision::Recover(identity, policy) => {
                held = self.recover(&identity, &policy, held).await?;
                self.outcome(&held.value)
            }
        };
        self.log(&held.value, entries, outcome);
        // 7. Send what is owed. It comes last so that a failing notice never holds up a repair.
        Ok(match (outcome, self.dispatch(held).await?) {
            (Outcome::Done, Some(again)) => Outcome::RetryAt(again),
            _ => outcome,
        })
    }

    async fn decide(&self, mut policy: Policy, record: &mut Record) -> Result<Decision, Error> {
        // 1 and 2. Take in the job's hints, and stop early where the record allows.
        let began = self.engine.now();
        match record.admit(self.job, self.id, &policy.config.retry, began) {
            Gate::Done => return Ok(Decision::Stop(Outcome::Done)),
            Gate::Defer(until) => return Ok(Decision::Stop(Outcome::RetryAt(until))),
            Gate::Check => {}
        }
        // 3. Observe. The pause is read as late as it can be without costing a round trip.
        let store = &self.engine.ports.store;
        let (seen, pause) =
            futures::join!(store.observe(&self.job.secret), self.engine.global_pause());
        policy.pause = pause?;
        if let Observation::Unreadable(fault) = &seen
            && !record.is_tracked()
            && matches!(fault.kind, FaultKind::Transient | FaultKind::Waiting)
        {
            // There is no record to count in, so the broker's count bounds this.
            return Ok(Decision::Stop(Outcome::RetryAt(began + policy.config.retry.first_delay)));
        }
        // 4. Plan.
        let plan = plan(&policy, record, &seen, began);
        let step = plan.step.clone();
        record.apply(&policy, plan, &seen, self.turn(began));
        Ok(match step {
            Step::Recover { identity, .. } => Decision::Recover(identity, policy),
            _ => Decision::Stop(self.outcome(record)),
        })
    }

    /// 6. Act, observe again, and save the outcome with what it owes.
    async fn recover(
        &self,
        identity: &Identity,
        policy: &Policy,
        held: Held<Record>,
    ) -> Result<Held<Record>, Error> {
        let Job { id, secret, .. } = self.job;
        // A worker that stalled may have lost the secret to another worker, or to `retire`.
        let margin = self.engine.host.lease / 3;
        if held.value.live_lease(self.engine.now() + margin).is_none() {
            warn!(job = %id, %secret, "too little of the lease is left to write");
            return Ok(held);
        }
        let store = &self.engine.ports.store;
        let written = store.recover(secret, identity).await;
        let began = self.engine.now();
        let after = store.observe(secret).await;
        let turn = self.turn(began);
        let conclude = |record: &mut Record| {
            record.conclude(policy, &written, &after, turn);
            record.claim_outbox(turn.lease);
            Ok(())
        };
        self.engine.update(secret, Some(held), conclude).await
    }

    fn outcome(&self, record: &Record) -> Outcome {
        match (record.lease, record.next()) {
            (Some(lease), _) => Outcome::RetryAt(lease.until),
            (None, Some(next)) if next.job == self.job.id => Outcome::RetryAt(next.at),
            _ => Outcome::Done,
        }
    }

    fn lease(&self) -> Lease {
        let taken = self.engine.now();
        Lease { worker: self.id, taken, until: taken + self.engine.host.lease }
    }

    fn turn(&self, now: Timestamp) -> Turn {
        let random = self.engine.ports.clock.random();
        Turn { now, job: self.job.id, lease: self.lease(), random }
    }

    /// Logs the history written after entry number `since`, and the job's end.
    fn log(&self, record: &Record, since: u64, outcome: Outcome) {
        let Job { id, secret, origin, .. } = self.job;
        if record.is_tracked() {
            for entry in record.history.iter().filter(|entry| entry.number > since) {
                match &entry.event {
                    event @ Event::Failed { .. } => warn!(job = %id, %secret, "{event}"),
                    event => info!(job = %id, %secret, "{event}"),
                }
            }
        }
        match outcome {
            Outcome::Done => info!(job = %id, %secret, ?origin, "job done"),
            Outcome::RetryAt(at) => info!(job = %id, %secret, ?origin, "job comes back at {at:.0}"),
        }
    }
}
