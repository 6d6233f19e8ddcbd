//! Reading and writing the marker in escrow, and adding to the second copy.

use std::sync::PoisonError;
use std::time::Duration;

use tokio::time::{Instant, timeout};
use tracing::warn;
use undrift_core::{
    CopyClaim, CopyOf, Fault, FaultKind, Marker, Policy, Record, Snapshot, SnapshotId, format,
};

use super::context::Worker;
use super::execute::stalled;
use super::timeline::may_pass;
use crate::error::Error;
use crate::ports::SecondCopy;
use crate::repository::Versioned;

/// The other jobs of a batch cannot be answered while one waits for the second copy. So it is given
/// little time, and after it has failed to answer it is not called for a while.
const TIME_TO_COPY: Duration = Duration::from_secs(8);
const LEFT_ALONE_FOR: Duration = Duration::from_mins(1);
/// The record can change while its copies are written. After this many writes, the sweep takes over.
const ROUNDS: usize = 3;

impl Worker<'_> {
    /// Only a failure that may pass is an error. Otherwise the loss of escrow, or of one damaged
    /// marker, would stop even the repairs that need no snapshot.
    pub(super) async fn read_marker(&self) -> Result<Option<Marker>, Fault> {
        let (job, secret) = (self.job.id, &self.job.secret);
        let marker = match self.engine.ports.escrow.marker(secret).await {
            Err(fault) if may_pass(&fault) => return Err(fault),
            Err(fault) => Err(fault.to_string()),
            Ok(body) => body.map(|it| format::decode(&it)).transpose().map_err(|it| it.to_string()),
        };
        let warn =
            |why: &String| warn!(%job, %secret, "its marker in escrow cannot be read: {why}");
        Ok(marker.inspect_err(warn).unwrap_or_default())
    }

    /// Whether the record is known not to come from a backup. One that did could erase the only
    /// good snapshot as an old one, or add a snapshot to the second copy after its retirement.
    pub(super) async fn is_current(&self, record: &Record) -> bool {
        let (old, marker) =
            futures::join!(self.engine.is_ledger_old(self.store), self.read_marker());
        let known = record.copies().marker.as_ref().map(|it| it.at);
        matches!(old, Ok(false)) && marker.is_ok_and(|stored| stored.map(|it| it.at) <= known)
    }

    pub(crate) async fn write_copies(
        &self,
        mut record: Versioned<Record>,
        policy: &Policy,
    ) -> Result<Versioned<Record>, Error> {
        let (engine, mut policy) = (self.engine, policy.clone());
        if record.value.copy_due(&policy, engine.now()).is_some() {
            policy.old_ledger = !self.is_current(&record.value).await;
        }
        for _ in 0..ROUNDS {
            let (mut claim, now) = (None::<CopyClaim>, engine.now());
            let take = |it: &mut Record| {
                // An earlier try whose reply was lost may have saved the claim.
                if claim.as_ref().is_none_or(|own| it.copies().claimed_until != Some(own.until)) {
                    claim = it.claim_copies(&policy, engine.host.lease, now);
                }
            };
            (record, ()) = engine.modify(record, take).await?;
            let Some(claim) = claim else { break };
            let marked = self.write_marker(&claim).await;
            let copied = self.write_second_copy(&claim, &record.value).await;
            let now = engine.now();
            let save = |it: &mut Record| it.finish_copies(&policy, &claim, [&marked, &copied], now);
            (record, ()) = engine.modify(record, save).await?;
            if let Err(fault) = marked.and(copied) {
                warn!(job = %self.job.id, secret = %self.job.secret, "not copied yet: {fault}");
                break;
            }
        }
        Ok(record)
    }

    /// After a stall, another worker may have written something newer, which this would hide.
    fn check_claim(&self, claim: &CopyClaim) -> Result<(), Fault> {
        if self.engine.now() + TIME_TO_COPY < claim.until { Ok(()) } else { Err(stalled()) }
    }

    async fn write_marker(&self, claim: &CopyClaim) -> Result<(), Fault> {
        let Some(body) = claim.marker.as_ref().map(format::encode) else { return Ok(()) };
        self.check_claim(claim)?;
        self.engine.ports.escrow.set_marker(&self.job.secret, Some(&body)).await
    }

    async fn write_second_copy(&self, claim: &CopyClaim, record: &Record) -> Result<(), Fault> {
        let Some((copy, second_copy)) = claim.copy.zip(self.store.second_copy.as_ref()) else {
            return Ok(());
        };
        self.check_claim(claim)?;
        let outage = || self.engine.copy_outage.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, fault)) = outage().clone().filter(|it| it.0.elapsed() < LEFT_ALONE_FOR) {
            return Err(fault);
        }
        let began = Instant::now();
        let added = timeout(TIME_TO_COPY, self.add(&**second_copy, copy, record)).await;
        let late = || Fault::new(FaultKind::Transient, "the second copy did not answer in time");
        added.unwrap_or_else(|_| Err(late())).inspect_err(|fault| {
            if began.elapsed() > TIME_TO_COPY / 4 {
                *outage() = Some((Instant::now(), fault.clone()));
            }
        })
    }

    async fn add(&self, to: &dyn SecondCopy, copy: CopyOf, record: &Record) -> Result<(), Fault> {
        match (copy, &record.copies().marker) {
            (CopyOf::Snapshot(id), _) => {
                to.add_snapshot(record.secret(), &self.fetch(id, record).await?).await
            }
            (CopyOf::Retirement(_), Some(marker)) => {
                to.add_retirement(record.secret(), marker).await
            }
            (CopyOf::Retirement(_), None) => unreachable!("a retirement is copied from its marker"),
        }
    }

    async fn fetch(&self, id: SnapshotId, record: &Record) -> Result<Snapshot, Fault> {
        let (escrow, secret) = (&self.engine.ports.escrow, record.secret());
        let version = if record.snapshot().is_some_and(|it| it.id == id) {
            self.baseline(record)?.version.clone()
        } else {
            escrow.list(secret).await?.into_iter().find(|it| it.id == id).and_then(|it| it.version)
        };
        let bytes = escrow.get(secret, id).await?;
        Ok(Snapshot {
            version,
            bytes: bytes.ok_or_else(|| self.unusable("it is missing from escrow"))?,
        })
    }
}
