//! One run of the sweep: read the ledger once, sweep every store, and then send the digests.

use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use tracing::error;
use undrift_core::format::v1::SweepState;
use undrift_core::{
    Channel, Config, Coverage, FollowedChanges, Notice, OutboxEntry, Record, RecordState, SecretId,
    SendOutcome,
};

use super::copies::OwedCopies;
use super::progress::{Findings, StoreSweep};
use super::report::SweepReport;
use crate::engine::{Engine, concurrently};
use crate::error::Error;
use crate::ports::{Key, Metric};
use crate::repository::Versioned;

/// The most notices that one run puts into digests. The rest go into the next run's.
const DIGEST_LIMIT: usize = 5000;

/// What the ledger shows to be left to do after the stores have been swept.
#[derive(Default)]
struct FollowUp {
    for_digest: Vec<(Notice, OutboxEntry)>,
    unparked: Vec<(SecretId, Timestamp)>,
    any_waiting: bool,
}

impl Engine {
    /// Runs or resumes a sweep. At `deadline` it saves its cursors for the next run.
    ///
    /// Only a ledger that cannot be read or written is an error. Any other failure is in the report.
    pub async fn sweep(
        &self,
        period: SignedDuration,
        deadline: Option<Timestamp>,
    ) -> Result<SweepReport, Error> {
        let began = self.now();
        let (config, mut states) = futures::try_join!(self.config(), self.sweep_states())?;
        let mut policies = self.policies_under(&config);
        if states[0].revision.is_none() {
            states[0].value.coverage.replaced_a_ledger =
                self.announce_copies_without_record().await;
        }
        let mut announced = false;
        for (policy, state) in policies.iter_mut().zip(&mut states) {
            state.value.coverage.period = period;
            self.hold_if_old(&mut state.value.coverage, announced).await;
            announced |= state.value.coverage.old_ledger.is_some();
            policy.old_ledger = state.value.coverage.old_ledger.is_some();
        }
        let last_sweeper = states[0].value.deployment.as_ref();
        let is_first_of_release = last_sweeper.is_none_or(|it| it.config_version < Config::VERSION);
        let mut followed = FollowedChanges::new(states[0].value.bursts_announced);
        let start = |(store, policy)| StoreSweep {
            engine: self,
            store,
            found: Findings { copies: OwedCopies::new(&policy), ..Findings::default() },
            policy,
            deadline,
        };
        let mut sweeps: Vec<_> = self.stores.iter().zip(policies).map(start).collect();
        let slack = Coverage { period, ..Coverage::default() }.max_age();
        let follow_up = self.load(&mut sweeps, &mut followed, slack).await?;

        // A pause or the mass guard changes what the sweep does only for a record that is waiting.
        // An earlier release may also have left the guard's notice unsent.
        let mut guard_tripped = false;
        if follow_up.any_waiting || is_first_of_release {
            let pause;
            (pause, guard_tripped) = self.holds().await?;
            for StoreSweep { policy, .. } in &mut sweeps {
                (policy.pause, policy.mass_guard_tripped) = (pause.clone(), guard_tripped);
            }
        }
        // The first store's state also holds what belongs to no store.
        let has_work = |(it, state): &(StoreSweep<'_>, Versioned<SweepState>)| {
            it.store.prefix().is_empty()
                || it.store.is_on(&it.policy.config)
                || state.revision.is_some()
                || it.found.records.names().next().is_some()
        };
        let runs = sweeps.into_iter().zip(states).filter(has_work);
        let runs = runs.map(|(it, state)| it.run(state, period, began));
        let mut report =
            SweepReport { finished: true, is_on_schedule: true, ..SweepReport::default() };
        for of_store in join_all(runs).await {
            report.add(of_store?);
        }
        self.ports.metrics.count(Metric::SweepFinished, usize::from(report.is_on_schedule), None);
        if let Err(error) = self.announce_bursts(followed).await {
            error!(job = "", secret = "", "the notice of a burst has not been sent yet: {error}");
        }
        if let Err(error) = self.send_digests(&follow_up.for_digest).await {
            error!(job = "", secret = "", "the digest has not been sent yet: {error}");
        }
        if let Err(error) = self.drop_dead_letters_of(&follow_up.unparked).await {
            error!(job = "", secret = "", "dead letters that are out of date remain: {error}");
        }
        // Records of format 1 that the guard holds have no outbox entry for its notice.
        if guard_tripped && let Err(error) = self.announce_mass_guard("sweep").await {
            error!(job = "", secret = "", "the mass guard's notice has not been sent yet: {error}");
        }
        Ok(report)
    }

    /// Gives each record to the sweep of its store, and sends the metrics that count records.
    async fn load(
        &self,
        sweeps: &mut [StoreSweep<'_>],
        followed: &mut FollowedChanges,
        slack: SignedDuration,
    ) -> Result<FollowUp, Error> {
        let (now, mut follow_up) = (self.now(), FollowUp::default());
        let (mut protected, mut parked, mut overdue, mut unchecked) = (0, 0, 0, 0);
        let (mut workers_active, recent) = (false, |at| now.duration_since(at) <= slack);
        self.scan(|secret, record| {
            let StoreSweep { policy, found, .. } = &mut sweeps[self.store_index(&secret)];
            let Ok(mut record) = record.inspect_err(|error| error!(job = "", %secret, "{error}"))
            else {
                overdue += 1;
                found.handled.insert(secret);
                return;
            };
            protected += usize::from(!record.is_retired());
            parked += usize::from(record.parked().is_some());
            overdue += usize::from(record.is_overdue(&policy.config, slack, now));
            workers_active |= record.checks().last.is_some_and(recent);
            unchecked += usize::from(
                matches!(record.state(), RecordState::Unchecked { since } if !recent(*since)),
            );
            if record.correct_future_times(&policy.config.retry, now)
                || record.due(&policy.config).is_some_and(|at| at <= now)
            {
                found.due.push(secret.clone());
            }
            found.copies.add(policy, &record, now);
            followed.add(&record, now);
            follow_up.unparked.extend(record.unparked_at().map(|at| (secret, at)));
            let waiting = record.outbox().iter().filter(|it| it.channel == Channel::Digest);
            let waiting = waiting.take(DIGEST_LIMIT - follow_up.for_digest.len());
            follow_up
                .for_digest
                .extend(waiting.map(|it| (record.notice(policy, &it.entry), it.clone())));
            follow_up.any_waiting |= record.requeue().is_some();
            found.records.insert(record, policy, now);
        })
        .await?;
        for (index, StoreSweep { policy, found, .. }) in sweeps.iter_mut().enumerate() {
            let is_new =
                |it: &&SecretId| self.store_index(it) == index && !found.records.contains(it);
            found.due.extend(policy.required().filter(is_new).cloned());
        }
        let metrics = &self.ports.metrics;
        metrics.count(Metric::Protected, protected, None);
        let summaries = sweeps.iter().filter_map(|it| it.found.copies.summary.as_ref());
        if let Some(behind) = summaries.map(|it| it.behind).reduce(usize::saturating_add) {
            metrics.count(Metric::SecondCopyBehind, behind, None);
        }
        // A metric costs money in each hour in which it is sent.
        if parked > 0 {
            metrics.count(Metric::StillParked, parked, None);
        }
        // The first checks of many secrets take many sweeps. They are late only if they have stopped.
        metrics.count(Metric::Overdue, overdue + if workers_active { 0 } else { unchecked }, None);
        Ok(follow_up)
    }

    async fn send_digests(&self, waiting: &[(Notice, OutboxEntry)]) -> Result<(), Error> {
        let all =
            waiting.iter().map(|(notice, message)| (notice.clone(), &message.entry)).collect();
        for digest in Notice::digests(all, self.now()) {
            self.notify(digest).await?;
        }
        concurrently(waiting.iter().filter_map(|(notice, message)| {
            let sent =
                |record: &mut Record| record.record_send(message, SendOutcome::Done, self.now());
            Some(self.change(Key::Record(notice.secret.clone()?), sent))
        }))
        .await
    }
}
