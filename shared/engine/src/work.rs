//! Doing what a plan says: the writes to the store, and the keeping of escrow.

use jiff::SignedDuration;
use tracing::warn;
use undrift_core::{
    Baseline, Config, Deposit, Escrowed, Fault, FaultKind, Manifest, Order, Record, Snapshot, Text,
    ValueSource, VersionId, Work, Worked, Write,
};

use crate::ledger::Held;
use crate::ports::Ports;
use crate::repair::Worker;
use crate::{Engine, Error};

impl Worker<'_> {
    fn ports(&self) -> &Ports {
        &self.engine.ports
    }

    pub(crate) async fn work(&self, work: &Work, record: &Record, config: &Config) -> Worked {
        let escrowed = match work {
            Work::Write(write) => {
                self.engine.await_turn(write, config).await?;
                return self.write(write, record).await.map(|()| None);
            }
            Work::Seal(order) => self.seal(order, record).await,
            Work::Verify => self.verify(record).await,
            Work::Rewind(version) => self.rewind(version, record).await,
        };
        escrowed
            .map(Some)
            .map_err(|fault| Fault { message: format!("escrow failed: {fault}").into(), ..fault })
    }

    async fn write(&self, write: &Write, record: &Record) -> Result<(), Fault> {
        let (store, secret) = (&self.ports().store, &record.secret);
        let snapshot = async || {
            let snapshot = self.open_baseline(record).await?;
            self.check_lease(record).map(|()| snapshot)
        };
        self.check_lease(record)?;
        match write {
            Write::Recover { identity, .. } => store.recover(secret, identity).await,
            Write::Create(spec) => store.create(secret, *spec).await,
            Write::Recreate => store.recreate(secret, &snapshot().await?).await,
            Write::Reapply(parts) => store.reapply(secret, &snapshot().await?, parts).await,
        }
    }

    /// A worker that stalled may have lost the secret to another worker, or to `retire`.
    fn check_lease(&self, record: &Record) -> Result<(), Fault> {
        match record.live_lease(self.engine.now() + self.engine.host.lease / 3) {
            Some(_) => Ok(()),
            None => {
                Err(Fault::new(FaultKind::Transient, "the worker stalled before it could write"))
            }
        }
    }

    async fn seal(&self, order: &Order, record: &Record) -> Result<Baseline, Fault> {
        let last = if order.needs_last_snapshot() {
            Some(self.open_baseline(record).await?)
        } else {
            None
        };
        let snapshot = self.ports().store.snapshot(&record.secret, order, last.as_ref()).await?;
        let escrow =
            self.deposit(&snapshot, order.key.clone(), order.value != ValueSource::Omit).await?;
        let escrow = Escrowed { lacks: order.lacks.clone(), ..escrow };
        Ok(Baseline { escrow: Some(escrow), ..order.baseline.clone() })
    }

    async fn verify(&self, record: &Record) -> Result<Baseline, Fault> {
        self.open_baseline(record).await?;
        let mut baseline = baseline(record)?.clone();
        if let Some(copy) = &mut baseline.escrow {
            copy.verified = self.engine.now();
        }
        Ok(baseline)
    }

    /// The old snapshot is deposited again, so that the one it supersedes gets its full keep.
    async fn rewind(&self, version: &VersionId, record: &Record) -> Result<Baseline, Fault> {
        let deposits = self.ports().escrow.list(&record.secret).await?;
        let of_version = deposits.into_iter().filter(|it| it.version.as_ref() == Some(version));
        let old = of_version
            .max_by_key(|it| it.stored)
            .ok_or_else(|| refusal("that version has expired"))?;
        let (snapshot, manifest) = self.open(&old).await?;
        let key = record.escrowed().map_or("".into(), |copy| copy.key.clone());
        let copy = self.deposit(&snapshot, key, manifest.has_value).await?;
        Ok(Baseline {
            version: Some(version.clone()),
            settings: manifest.settings,
            escrow: Some(Escrowed { sealed: old.stored, current: old.stored, ..copy }),
            ..baseline(record)?.clone()
        })
    }

    async fn deposit(
        &self,
        snapshot: &Snapshot,
        key: Text,
        has_value: bool,
    ) -> Result<Escrowed, Fault> {
        let (id, now) = (self.ports().clock.random(), self.engine.now());
        let deposit = Deposit { id, version: snapshot.version.clone(), stored: now };
        self.ports().escrow.put(&self.job.secret, &deposit, &snapshot.sealed).await?;
        Ok(Escrowed {
            id,
            key,
            has_value,
            lacks: [].into(),
            sealed: now,
            verified: now,
            current: now,
        })
    }

    /// The baseline's snapshot, once it has been shown to open and to hold the baseline.
    async fn open_baseline(&self, record: &Record) -> Result<Snapshot, Fault> {
        let baseline = baseline(record)?;
        let copy = baseline.escrow.as_ref().ok_or_else(|| refusal("there is none"))?;
        let deposit =
            Deposit { id: copy.id, version: baseline.version.clone(), stored: copy.sealed };
        let (snapshot, found) = self.open(&deposit).await?;
        let held = baseline.settings.iter().filter(|(aspect, _)| !copy.lacks.contains(aspect));
        if !held.eq(&found.settings) || found.has_value != copy.has_value {
            return Err(refusal("it is not the one that the ledger describes"));
        }
        Ok(snapshot)
    }

    async fn open(&self, deposit: &Deposit) -> Result<(Snapshot, Manifest), Fault> {
        let sealed = self.ports().escrow.get(&self.job.secret, deposit.id).await?;
        let sealed = sealed.ok_or_else(|| refusal("it is missing from escrow"))?;
        let snapshot = Snapshot { version: deposit.version.clone(), sealed };
        match self.ports().store.inspect(&self.job.secret, &snapshot).await {
            Ok(manifest) => Ok((snapshot, manifest)),
            Err(fault) if fault.kind == FaultKind::Permanent => {
                Err(refusal(fault.message.as_str()))
            }
            Err(fault) => Err(fault),
        }
    }

    /// Erases the snapshots whose keep is over. After a failure the next sweep asks again.
    pub(crate) async fn erase_expired(&self, held: Held<Record>, keep: SignedDuration) {
        let now = self.engine.now();

        let due = held.value.erase_due(keep).is_some_and(|at| at <= now);
        if due && let Err(error) = self.engine.erase(held, keep).await {
            warn!(job = %self.job.id, secret = %self.job.secret, "old snapshots are still there: {error}");
        }
    }
}

impl Engine {
    pub(crate) async fn erase(
        &self,
        mut held: Held<Record>,
        keep: SignedDuration,
    ) -> Result<(), Error> {
        let (secret, escrow) = (&held.value.secret.clone(), &self.ports.escrow);
        let (expired, next) = held.value.expired(escrow.list(secret).await?, keep, self.now());
        // Both writes fail if the record has changed, as by `retire --undo`, since this was decided.
        held.value.disown(&expired);
        self.write_record(&mut held).await?;
        for id in expired {
            escrow.erase(secret, id).await?;
        }
        held.value.superseded = next;
        held.value.forgotten = None;
        self.write_record(&mut held).await
    }
}

fn baseline(record: &Record) -> Result<&Baseline, Fault> {
    record.baseline.as_ref().ok_or_else(|| refusal("there is none"))
}

fn refusal(why: &str) -> Fault {
    let remedy = "`undrift accept` escrows a live secret afresh, and `undrift restore --version` uses an older snapshot";
    Fault::new(
        FaultKind::Permanent,
        format!("the snapshot is refused: {why}. If that cannot be mended, {remedy}"),
    )
}
