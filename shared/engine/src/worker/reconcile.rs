//! One job, from reading its record to sending its notices.

use futures::TryFutureExt;
use jiff::{SignedDuration, Timestamp};
use tracing::{info, trace, warn};
use undrift_core::{
    Admission, Event, Fault, FaultKind, Job, Lease, Observation, Observed, Operation, Outcome,
    Plan, Policy, Record, SecretMetadata, SettingKey, Step, StepContext, Write, plan,
};

use super::context::{Reading, Worker};
use crate::error::Error;
use crate::repository::Versioned;

/// A repair takes at most six operations. Past this limit, the lease is left to expire.
const MOST_OPERATIONS: usize = 8;
const SOON: SignedDuration = SignedDuration::from_secs(30);
/// Reads of policies have as low a quota as writes, so a second one would halve the rate of repairs.
/// A change in this time still gets a check of its own, from its event.
const POLICY_IS_GOOD_FOR: SignedDuration = SignedDuration::from_secs(5);

/// What is left to do once a step has been saved.
enum Next {
    Run(Operation, Box<Reading>),
    /// The job is done but for a snapshot that is not the baseline's. It has the lease.
    ExtraSnapshot(Box<Reading>),
    /// With the time at which the job should come back, if it should.
    Stop(Option<Timestamp>),
}

impl Worker<'_> {
    /// Returns when the job should come back, if it should. The record holds that time too, so the
    /// sweep can replace a job that is lost.
    pub async fn run(&self) -> Result<Option<Timestamp>, Error> {
        let engine = self.engine;
        let (config, record) =
            futures::try_join!(engine.config(), engine.read_record(&self.job.secret))?;
        if record.value.verification().job == Some(self.job.id) {
            return self.verify(record).await.map(|()| None);
        }
        let (policy, mut last_old_entry) = (self.store.policy(config), 0);
        // `update` runs this closure again each time that it loses the compare-and-swap.
        let first_step = async |record: &mut Record| {
            last_old_entry = record.history().last().map_or(0, |entry| entry.number);
            self.first_step(policy.clone(), record).await
        };
        // If there is an operation to run, this saves the intent and the lease first.
        let (mut record, mut next) = engine.update(record, first_step).await?;
        for _ in 0..MOST_OPERATIONS {
            let Next::Run(operation, reading) = next else { break };
            (record, next) = self.run_operation(&operation, *reading, record).await?;
        }
        if let Next::ExtraSnapshot(reading) = &next {
            record = self.run_extra_snapshot(reading, record).await?;
        }
        let retry =
            if let Next::Stop(retry) = next { retry } else { self.retry_time(&record.value) };
        self.log(&record.value, last_old_entry, retry);
        // Messages are sent last, so that a failing notice never delays a repair.
        let (record, resend) = self.send_and_archive(record, &policy).await?;
        // A repair that is about to continue is not kept waiting for the second copy.
        let mut policy = policy;
        policy.second_copy.take_if(|_| retry.is_some_and(|at| at < engine.now() + SOON));
        match self.write_copies(record, &policy).await {
            Ok(record) => Box::pin(self.tidy(record, &policy)).await,
            Err(error) => {
                warn!(job = %self.job.id, secret = %self.job.secret, "not copied yet: {error}");
            }
        }
        Ok(retry.into_iter().chain(resend).min())
    }

    async fn first_step(&self, policy: Policy, record: &mut Record) -> Result<Next, Error> {
        let admission = record.admit(self.job, self.id, &policy.config.retry, self.engine.now());
        record.claim_outbox(self.lease(self.engine.now()));
        match admission {
            Admission::Done => return Ok(Next::Stop(None)),
            Admission::Defer(until) => return Ok(Next::Stop(Some(until))),
            Admission::Check => {}
        }
        let (reading, marker, old_ledger) = futures::join!(
            self.read_store(policy, record, None),
            self.read_marker(),
            self.engine.is_ledger_old(self.store)
        );
        let Reading { mut policy, seen, began, earlier, .. } = reading?;
        policy.old_ledger = old_ledger?;
        let opened = record.incident().map(|incident| incident.opened);
        let observed = record.observe(&policy, &seen, began);
        let marker_fault = marker.map(|it| record.observe_marker(it, began)).err();
        let mut step =
            plan(&policy, record, &observed).without_marker(marker_fault.as_ref(), record);
        if step.needs_mass_guard && !self.engine.pass_mass_guard(&self.job.secret, opened).await? {
            policy.mass_guard_tripped = true;
            step = plan(&policy, record, &observed);
        }
        let operation = self.apply(record, &policy, step, &observed, self.context(began));
        if !record.is_tracked() {
            *record = Record::untracked(self.job.secret.clone());
            // There is no record to count a failed read in, so the broker's delivery limit ends it.
            let may_pass = matches!(&seen, Observation::Unreadable(fault)
                if matches!(fault.kind, FaultKind::Transient | FaultKind::Waiting | FaultKind::Paced));
            return Ok(Next::Stop(may_pass.then(|| began + policy.config.retry.first_delay)));
        }
        let reading = Reading { policy, seen, began, earlier, marker_fault };
        let extra = operation.is_none() && self.start_extra_snapshot(record, &reading);
        Ok(self.next(record, operation, extra, reading))
    }

    /// Runs the operation, reads the store again, and saves the result together with the next step.
    async fn run_operation(
        &self,
        operation: &Operation,
        mut reading: Reading,
        record: Versioned<Record>,
    ) -> Result<(Versioned<Record>, Next), Error> {
        let result = self.execute(operation, &record.value, &reading).await;
        if let (Operation::SelectSnapshot(_), Ok(Outcome::NewBaseline(selected, _))) =
            (operation, &result)
        {
            self.recognise_selected(&record.value, selected, &mut reading).await;
        }
        if !matches!(result, Ok(Outcome::NewBaseline(..))) {
            let keeps_policy = matches!(operation, Operation::Write(Write::Reapply(parts))
                if parts.current.is_some() && !parts.settings.contains(&SettingKey::Policy));
            let is_recent = self.engine.now() < reading.began + POLICY_IS_GOOD_FOR;
            let earlier = reading.live().filter(|_| keeps_policy && is_recent);
            match self.read_store(reading.policy.clone(), &record.value, earlier).await {
                Ok(after) => reading = Reading { marker_fault: reading.marker_fault, ..after },
                // The pause is unknown, so nothing more may be written. The result is still saved.
                Err(error) => {
                    let fault = Fault::new(FaultKind::Transient, error.to_string());
                    reading.seen = Observation::Unreadable(fault);
                }
            }
        }
        let (context, policy) = (self.context(reading.began), &mut reading.policy.clone());
        let opened = record.value.incident().map(|incident| incident.opened);
        // This closure may also run again. The mass guard is asked at most once.
        let (mut next, mut extra, mut guard_asked) = (None, false, false);
        let step = async |record: &mut Record| {
            // An earlier try whose reply was lost has saved this step, and with it the new lease.
            if (next.is_some() || extra) && *record.lease() == Some(context.lease) {
                return Ok(());
            }
            (next, extra) = (None, false);
            if record.finish(policy, operation, &result, context) {
                let observed = record.observe(policy, &reading.seen, context.now);
                let mut step = plan(policy, record, &observed)
                    .after(operation, &result)
                    .without_marker(reading.marker_fault.as_ref(), record);
                if step.needs_mass_guard && !std::mem::replace(&mut guard_asked, true) {
                    policy.mass_guard_tripped =
                        !self.engine.pass_mass_guard(&self.job.secret, opened).await?;
                    step = plan(policy, record, &observed).after(operation, &result);
                }
                next = self.apply(record, policy, step, &observed, context);
                let start = |live| record.start_extra_snapshot(policy, live, context.lease);
                extra = next.is_none() && reading.live().is_some_and(start);
            }
            Ok(())
        };
        let (record, ()) = self.engine.update(record, step).await?;
        let next =
            self.next(&record.value, next, extra, Reading { policy: policy.clone(), ..reading });
        Ok((record, next))
    }

    fn start_extra_snapshot(&self, record: &mut Record, reading: &Reading) -> bool {
        let lease = self.lease(reading.began);
        reading.live().is_some_and(|live| record.start_extra_snapshot(&reading.policy, live, lease))
    }

    /// A failure changes no state, because the baseline's snapshot still protects the secret.
    async fn run_extra_snapshot(
        &self,
        reading: &Reading,
        record: Versioned<Record>,
    ) -> Result<Versioned<Record>, Error> {
        let Some(live) = reading.live() else { return Ok(record) };
        let (job, secret) = (self.job.id, &self.job.secret);
        let take = |timeline| self.take_extra_snapshot(timeline, live, &record.value, reading);
        let update = self.engine.timeline(&record.value).and_then(take).await;
        let update =
            update.inspect_err(|it| warn!(%job, %secret, "its change has no snapshot yet: {it}"));
        let (lease, now) = (self.lease(reading.began), self.engine.now());
        let save =
            |it: &mut Record| it.finish_extra_snapshot(live, update.as_ref().ok(), lease, now);
        Ok(self.engine.modify(record, save).await?.0)
    }

    /// The pause is read together with the secret, so that it is recent and costs no extra time.
    async fn read_store(
        &self,
        policy: Policy,
        record: &Record,
        earlier: Option<&SecretMetadata>,
    ) -> Result<Reading, Error> {
        let began = self.engine.now();
        let (seen, pause) =
            futures::join!(self.observe(&policy, record, earlier), self.engine.global_pause());
        Ok(Reading {
            policy: Policy { pause: pause?, ..policy },
            seen,
            began,
            earlier: record.earlier_reads(),
            marker_fault: None,
        })
    }

    /// Returns the operation to run, if there is one.
    fn apply(
        &self,
        record: &mut Record,
        policy: &Policy,
        plan: Plan,
        observed: &Observed<'_>,
        context: StepContext<'_>,
    ) -> Option<Operation> {
        trace!(secret = %self.job.secret, step = ?plan.step, "planned");
        let operation =
            if let Step::Run(operation) = &plan.step { Some(operation.clone()) } else { None };
        record.apply(policy, plan, observed, context);
        record.claim_outbox(context.lease);
        operation
    }

    fn next(
        &self,
        record: &Record,
        operation: Option<Operation>,
        extra_snapshot: bool,
        reading: Reading,
    ) -> Next {
        match operation {
            Some(operation) => Next::Run(operation, reading.into()),
            None if extra_snapshot => Next::ExtraSnapshot(reading.into()),
            None => Next::Stop(self.retry_time(record)),
        }
    }

    fn retry_time(&self, record: &Record) -> Option<Timestamp> {
        let requeue = record.requeue().filter(|it| it.job == self.job.id).map(|it| it.at);
        record.lease().map(|lease| lease.until).or(requeue)
    }

    fn lease(&self, from: Timestamp) -> Lease {
        Lease { worker: self.id, taken: self.engine.now(), until: from + self.engine.host.lease }
    }

    /// The lease runs from the read, so that a worker that has stalled since does not act on it.
    fn context(&self, began: Timestamp) -> StepContext<'_> {
        let random = self.engine.ports.clock.random();
        StepContext { now: began, job: self.job, lease: self.lease(began), random }
    }

    /// Logs the history entries after number `since`, and the end of the job.
    fn log(&self, record: &Record, since: u64, retry: Option<Timestamp>) {
        let Job { id, secret, origin, .. } = self.job;
        for entry in record.history().iter().filter(|entry| entry.number > since) {
            match &entry.event {
                event @ Event::Failed { .. } => warn!(job = %id, %secret, "{event}"),
                event => info!(job = %id, %secret, "{event}"),
            }
        }
        let end = retry.map_or("job done".to_owned(), |at| format!("job comes back at {at:.0}"));
        info!(job = %id, %secret, ?origin, "{end}");
    }
}
