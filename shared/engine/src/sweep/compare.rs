//! Comparing one store's listing with its records, and saving how far that got.

use jiff::{SignedDuration, Timestamp};
use tracing::error;
use undrift_core::format::v1::{Cursor, DeploymentInfo, SweepState};
use undrift_core::{Config, EnqueueReason, FaultKind, Observation, Record, SecretId, Unselected};

use super::progress::StoreSweep;
use super::report::SweepReport;
use crate::engine::concurrently;
use crate::error::Error;
use crate::ports::Key;
use crate::repository::Versioned;

/// How many missing secrets are queued between two checks of the deadline.
const BATCH: usize = 100;

impl StoreSweep<'_> {
    pub async fn run(
        mut self,
        mut stored: Versioned<SweepState>,
        period: SignedDuration,
        began: Timestamp,
    ) -> Result<SweepReport, Error> {
        let state = &mut stored.value;
        self.found.copies.announce(self.engine, state).await;
        // Every store has the same destination, so only the first announces a change of it.
        let last = state
            .deployment
            .take()
            .filter(|_| self.store.prefix().is_empty())
            .and_then(|it| it.second_copy);
        let second_copy = self.engine.announce_destination(last, &self.policy).await;
        state.deployment = Some(DeploymentInfo {
            config_version: Config::VERSION,
            version: Some(env!("CARGO_PKG_VERSION").into()),
            prefixes: self.store.scope.prefixes.clone(),
            second_copy,
        });
        self.found.report.resumed = state.cursor.is_some();
        let mut cursor = state.cursor.take().unwrap_or(Cursor { began, ..Cursor::default() });
        let is_slow = self.store.store.capabilities().listing_is_slow();
        self.start_routine(period, state.checked_up_to.clone());
        let (compared, queued) =
            (self.compare(&mut cursor).await, self.queue_routine(period).await);
        match (compared, queued.map(|last| state.checked_up_to = last)) {
            (Ok(false), _) => {
                self.found.report.is_on_schedule = is_slow;
                state.cursor = Some(Cursor { full_runs: cursor.full_runs + 1, ..cursor });
            }
            (Ok(true), Ok(())) => {
                self.found.report.finished = cursor.gaps.is_empty();
                self.found.report.is_on_schedule = cursor.gaps.is_empty();
                // Time lost to failures does not count, or an outage would make old checks look fresh.
                let took = period.saturating_mul(cursor.full_runs);
                state.coverage.took = Some(took).filter(|_| is_slow && cursor.full_runs > 0);
                self.found.report.problem = cursor.gaps.values().next().cloned();
                state.announced.retain(|prefix| cursor.gaps.contains_key(prefix));
                state.coverage.advance(cursor.began, cursor.gaps);
            }
            (Err(error), _) | (_, Err(error)) => {
                // A cursor can expire, and one that the store refuses would be refused for ever.
                let refused = matches!(&error, Error::Fault(it) if it.kind == FaultKind::Permanent);
                state.cursor =
                    Some(cursor).filter(|at| (at.page.is_some() || at.searched > 0) && !refused);
                self.found.report.problem = Some(error.to_string().into());
                if state.coverage.swept.is_some_and(|at| at + state.coverage.max_age() < began) {
                    self.found
                        .failures
                        .insert(self.store.prefix().into(), error.to_string().into());
                }
            }
        }
        self.check_keys(&mut state.coverage, self.found.report.finished).await;
        self.announce_gaps(&mut state.announced).await;
        match self.engine.write(&mut stored).await {
            // If another sweep ran at the same time, its result is kept.
            Ok(()) | Err(Error::Contended(_)) => Ok(self.found.report),
            Err(error) => Err(error),
        }
    }

    /// Returns false if time ran out. `cursor` is left at the first page that is not finished.
    async fn compare(&mut self, cursor: &mut Cursor) -> Result<bool, Error> {
        let due = std::mem::take(&mut self.found.due);
        self.queue(&due).await?;
        if !self.search(cursor).await? {
            return Ok(false);
        }
        let listed_earlier = cursor.listed.clone();
        loop {
            let page = self.store.list(&self.policy.config, cursor.page.as_deref()).await?;
            let tracked = self.compare_page(page.items).await?;
            for (prefix, fault) in page.gaps {
                error!(job = "", secret = "", "{prefix} could not be listed: {fault}");
                if !matches!(fault.kind, FaultKind::Waiting | FaultKind::Paced) {
                    self.found.failures.insert(prefix.clone(), fault.message.clone());
                }
                cursor.gaps.insert(prefix, fault.message);
            }
            let Some(next) = page.next else { break };
            for secret in &tracked {
                cursor.listed.add(secret);
            }
            cursor.page = Some(next);
            if self.is_out_of_time() {
                return Ok(false);
            }
        }
        // A name that the listing lacks may still exist, so it only gets a job.
        let listable = |it: &&SecretId| !cursor.gaps.keys().any(|gap| it.as_str().starts_with(gap));
        let missing = listed_earlier.missing(&self.found.records.names().collect::<Vec<_>>());
        let missing: Vec<_> = missing.into_iter().filter(listable).cloned().collect();
        let mut batch = Vec::new();
        for secret in &missing {
            let cached = self.found.records.take(secret);
            batch.extend(cached.and_then(|it| self.compare_one(secret, it, Observation::Gone)));
            if batch.len() == BATCH {
                self.queue_differing(&std::mem::take(&mut batch)).await?;
                if self.is_out_of_time() {
                    return Ok(false);
                }
            }
        }
        self.queue_differing(&batch).await?;
        for prefix in cursor.gaps.keys() {
            self.read_directly(prefix).await?;
        }
        Ok(true)
    }

    /// Returns the names on the page that have a record.
    async fn compare_page(
        &mut self,
        page: Vec<(SecretId, Observation)>,
    ) -> Result<Vec<SecretId>, Error> {
        let engine = self.engine;
        let (mut tracked, mut differing, mut new) = (Vec::new(), Vec::new(), Vec::new());
        self.found.report.listed += page.len();
        for (secret, listed) in page {
            let found = &mut self.found;
            if let Some(cached) = found.records.take(&secret) {
                differing.extend(self.compare_one(&secret, cached, listed));
                tracked.push(secret);
            } else if let Some(shown) = listed.secret().filter(|_| !found.handled.contains(&secret))
            {
                match self.policy.select(&secret, &shown.tags) {
                    Ok(selection) => {
                        found.note_key(&secret, &listed);
                        new.push((secret, selection, listed));
                    }
                    Err(Unselected::OutOfScope) => found.report.outside_prefix += 1,
                    Err(_) => {}
                }
            }
        }
        self.queue_differing(&differing).await?;
        let now = engine.now();
        concurrently(new.iter().map(|(secret, selection, listed)| {
            let record = Versioned::blank(Key::Record(secret.clone()), None);
            engine.modify(record, move |it: &mut Record| it.start_tracking(selection, listed, now))
        }))
        .await?;
        self.found.report.enrolled += new.len();
        for (secret, ..) in new {
            self.found.routine.add(EnqueueReason::FirstCheck, secret.clone());
            tracked.push(secret);
        }
        Ok(tracked)
    }
}
