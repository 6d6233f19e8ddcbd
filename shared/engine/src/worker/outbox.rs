//! Sending on what a record holds: its outbox's notices and dead letters, and its new history.

use jiff::Timestamp;
use tracing::warn;
use undrift_core::{
    Channel, Config, Event, HistoryEntry, IncidentKind, OutboxEntry, Policy, Record, SendOutcome,
    format,
};

use super::context::Worker;
use crate::error::Error;
use crate::ports::{DeadLetter, HistoryRow, Metric};
use crate::repository::Versioned;

impl Worker<'_> {
    /// One write of the record saves both results. Returns when to come back for any message that is left.
    pub(super) async fn send_and_archive(
        &self,
        record: Versioned<Record>,
        policy: &Policy,
    ) -> Result<(Versioned<Record>, Option<Timestamp>), Error> {
        let (outcomes, archived) = futures::join!(
            self.send_claimed(&record.value, policy),
            self.archive(&record.value, &policy.config)
        );
        let now = self.engine.now();
        let save = |record: &mut Record| {
            for (message, outcome) in &outcomes {
                record.record_send(message, *outcome, now);
            }
            if let Some(last) =
                archived.filter(|last| record.history().iter().any(|it| it.number == *last))
            {
                record.after_archiving(last);
            }
        };
        let (record, ()) = self.engine.modify(record, save).await?;
        let failed = outcomes.iter().any(|(_, outcome)| *outcome == SendOutcome::Failed);
        let again = record.value.outbox_due().filter(|_| failed).or(record.value.postponed_until());
        Ok((record, again))
    }

    async fn send_claimed(
        &self,
        record: &Record,
        policy: &Policy,
    ) -> Vec<(OutboxEntry, SendOutcome)> {
        let mut outcomes = Vec::new();
        for message in record.outbox().iter().filter(|it| it.is_claimed_by(self.id)) {
            self.count(message);
            let outcome = self.send(record, message, policy).await.unwrap_or_else(|error| {
                let (job, secret, channel) = (self.job.id, &self.job.secret, message.channel);
                warn!(%job, %secret, ?channel, "not sent yet: {error}");
                SendOutcome::Failed
            });
            outcomes.push((message.clone(), outcome));
        }
        outcomes
    }

    /// Returns the number of the last entry, if it stored any. After a failure, a later job does.
    async fn archive(&self, record: &Record, config: &Config) -> Option<u64> {
        let (entries, job, secret) = (record.unarchived(), self.job.id, record.secret());
        let last = entries.last()?.number;
        let row = |entry: &HistoryEntry| HistoryRow {
            // Numbers start again when a record is replaced.
            id: format!("{:013}-{:010}", entry.at.as_millisecond(), entry.number),
            body: format::encode(entry),
            expires: entry.at + config.history.keep,
        };
        let rows: Vec<_> = entries.iter().map(row).collect();
        let added = self.engine.ports.history.add(secret, &rows, self.engine.now()).await;
        let warn =
            |error: &_| warn!(%job, %secret, "its latest history is only in its record: {error}");
        added.inspect_err(warn).ok().map(|()| last)
    }

    /// Metrics are sent before the notice, because notices may be what is broken.
    fn count(&self, message: &OutboxEntry) {
        let HistoryEntry { at, event, .. } = &message.entry;
        let count = |metric, count| self.engine.ports.metrics.count(metric, count, Some(self.job));
        match (event, event.repair()) {
            _ if message.channel != Channel::Notice || message.failures > 0 => {}
            (Event::Parked { .. }, _) => count(Metric::Parked, 1),
            (_, Some(repair)) => {
                count(Metric::Repaired, 1);
                count(
                    Metric::SecondsToRepair,
                    repair.outage(*at).as_secs().try_into().unwrap_or(0),
                );
            }
            _ => {}
        }
    }

    async fn send(
        &self,
        record: &Record,
        message: &OutboxEntry,
        policy: &Policy,
    ) -> Result<SendOutcome, Error> {
        let (engine, entry) = (self.engine, &message.entry);
        let notice = record.notice(policy, entry);
        match &entry.event {
            Event::Parked { cause, .. } if message.channel == Channel::DeadLetter => {
                if let Some(job) = record.redrive_job() {
                    let (body, cause) = (job.encode(), Some(cause.to_string().into()));
                    engine.ports.dead_letters.send(&DeadLetter { body, cause }).await?;
                }
            }
            Event::Held { .. } => engine.announce_mass_guard(&notice.id).await?,
            Event::Down(outage) => {
                let is_down = record.incident().is_some_and(|it| it.kind == IncidentKind::Presence);
                return engine.announce_down(notice, (record.secret(), outage), is_down).await;
            }
            event if engine.is_over_notice_limit(matches!(event, Event::Parked { .. })).await => {
                return Ok(SendOutcome::LeftToDigest);
            }
            _ => engine.notify(notice.with_terraform(self.store.terraform(record, entry))).await?,
        }
        Ok(SendOutcome::Done)
    }
}
