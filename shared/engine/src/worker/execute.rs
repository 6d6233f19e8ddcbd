//! Running the operation that a plan asks for.

use undrift_core::{
    Baseline, Fault, FaultKind, Operation, OperationResult, Outcome, Record, RestoreSource,
    RestoreTarget, SecretMetadata, TimelineUpdate, Write,
};

use super::context::{Reading, Worker};

impl Worker<'_> {
    pub(super) async fn execute(
        &self,
        operation: &Operation,
        record: &Record,
        reading: &Reading,
    ) -> OperationResult {
        let baseline = match operation {
            Operation::Write(write) => {
                return self.write(write, record, reading).await.map(|()| Outcome::WriteAccepted);
            }
            Operation::TakeSnapshot(spec) => {
                let taken = self.take_snapshot(spec, record, reading).await;
                taken.map(|(id, update)| (spec.stored_as(id, self.engine.now()), update))
            }
            Operation::VerifySnapshot => {
                let opened = self.open_baseline(record).await.and(self.baseline(record));
                opened.map(|it| (it.clone().verified(self.engine.now()), TimelineUpdate::default()))
            }
            Operation::SelectSnapshot(RestoreSource::Target(target)) => {
                self.snapshot_and_select(target, record, reading).await
            }
            Operation::SelectSnapshot(source) => {
                self.select_snapshot(source, record).await.map(|it| (it, TimelineUpdate::default()))
            }
        };
        baseline.map(|(it, update)| Outcome::NewBaseline(it.into(), update)).map_err(escrow_failed)
    }

    async fn snapshot_and_select(
        &self,
        target: &RestoreTarget,
        record: &Record,
        reading: &Reading,
    ) -> Result<(Baseline, TimelineUpdate), Fault> {
        let (mut timeline, mut update) =
            (self.engine.timeline(record).await?, TimelineUpdate::default());
        if let Some(live) = to_snapshot_first(record, reading) {
            update = self.take_extra_snapshot(timeline.clone(), live, record, reading).await?;
        }
        if !update.added.is_empty() {
            timeline = self.engine.timeline(record).await?;
        }
        Ok((self.select_target(target, &timeline, record, reading).await?, update))
    }

    async fn write(&self, write: &Write, record: &Record, reading: &Reading) -> Result<(), Fault> {
        let (store, secret) = (&self.store.store, record.secret());
        let turn = async || {
            if let Some(live) = to_snapshot_first(record, reading) {
                let timeline = self.engine.timeline(record).await.map_err(escrow_failed)?;
                let taken = self.take_extra_snapshot(timeline, live, record, reading).await;
                taken.map_err(escrow_failed)?;
            }
            let (config, is_restore) = (&reading.policy.config, record.restore_request().is_some());
            self.engine.wait_to_write(self.store, write, is_restore, config, self.deadline).await?;
            self.check_lease(record)
        };
        let snapshot = async || {
            let (turn, opened) = futures::join!(turn(), self.open_baseline(record));
            turn.and(opened).and_then(|snapshot| self.check_lease(record).map(|()| snapshot))
        };
        match write {
            Write::Recover { identity, .. } => {
                turn().await?;
                store.recover(secret, identity).await
            }
            Write::Create(spec) => {
                turn().await?;
                self.check_never_had_value(record).await?;
                self.check_lease(record)?;
                store.create(secret, *spec).await
            }
            Write::Recreate => store.recreate(secret, &snapshot().await?).await,
            Write::Reapply(parts) => store.reapply(secret, &snapshot().await?, parts).await,
        }
    }

    /// A ledger that was lost has forgotten that the secret had a value.
    async fn check_never_had_value(&self, record: &Record) -> Result<(), Fault> {
        let listed = self.engine.ports.escrow.list(record.secret()).await;
        // The write is not made, and a transient fault would say that it may have been.
        let not_made = |it: Fault| match it.kind {
            FaultKind::Transient => Fault { kind: FaultKind::Waiting, ..it },
            _ => it,
        };
        if listed.map_err(not_made)?.is_empty() {
            return Ok(());
        }
        let [forget, undo] =
            ["retire --forget", "retire --undo"].map(|it| record.secret().command(it));
        let message = format!(
            "escrow holds snapshots of it, so it gets no new value: `rebuild` brings back the old one, or else run `{forget}` and `{undo}`"
        );
        Err(Fault::new(FaultKind::Permanent, message))
    }

    /// While a worker was stalled, another worker or `retire` may have taken over the secret.
    fn check_lease(&self, record: &Record) -> Result<(), Fault> {
        record
            .live_lease(self.engine.now() + self.engine.host.lease / 3)
            .map(drop)
            .ok_or_else(stalled)
    }
}

/// What going back is about to replace. It gets a snapshot, so that going back can itself be undone.
fn to_snapshot_first<'a>(record: &Record, reading: &'a Reading) -> Option<&'a SecretMetadata> {
    reading.live().filter(|live| record.must_snapshot_before_writing(live))
}

pub(super) fn stalled() -> Fault {
    Fault::new(FaultKind::Transient, "the worker stalled before it could write")
}

fn escrow_failed(mut fault: Fault) -> Fault {
    fault.message = format!("escrow failed: {fault}").into();
    fault
}
