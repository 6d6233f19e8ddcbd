//! Taking, storing and opening snapshots.

use undrift_core::{
    Baseline, Content, Fault, FaultKind, Record, Snapshot, SnapshotDetails, SnapshotId,
    SnapshotMeta, SnapshotSpec, SnapshotSummary, Timeline, TimelineUpdate, Times, VersionId,
    format,
};

use super::context::{Reading, Worker};
use super::timeline::details_of;
use crate::error::Error;
use crate::repository::Versioned;

impl Worker<'_> {
    pub(super) async fn take_snapshot(
        &self,
        spec: &SnapshotSpec,
        record: &Record,
        reading: &Reading,
    ) -> Result<(SnapshotId, TimelineUpdate), Fault> {
        let take = async {
            let last = if spec.needs_last_snapshot() {
                Some(self.open_baseline(record).await?)
            } else {
                None
            };
            self.store.store.snapshot(record.secret(), spec, last.as_ref()).await
        };
        let (added, snapshot) = futures::join!(self.times_for(spec, record, reading), take);
        let (times, update) = added?;
        Ok((self.store_snapshot(&snapshot?, &details_of(spec, times)).await?.id, update))
    }

    /// Also takes the snapshots of any versions that come before the spec's in the timeline.
    async fn times_for(
        &self,
        spec: &SnapshotSpec,
        record: &Record,
        reading: &Reading,
    ) -> Result<(Option<Times>, TimelineUpdate), Fault> {
        let Some(live) = reading.live() else { return Ok((None, TimelineUpdate::default())) };
        let is_first = record.snapshot().is_none() && record.retention().superseded.is_none();
        let timeline =
            if is_first { Timeline::default() } else { self.engine.timeline(record).await? };
        let has_new_value = spec.baseline.version == live.version
            && timeline.latest().is_none_or(|it| it.meta.version != live.version);
        let added = self.add_missed_versions(timeline, live, record, reading).await?;
        // If only some changes are followed, the secret has never had this snapshot's settings.
        let times = if Content::from(&spec.baseline) == live.into() {
            Some(added.times)
        } else {
            has_new_value.then_some(Times { settings_since: None, ..added.times })
        };
        Ok((times, added.update))
    }

    pub(super) async fn store_snapshot(
        &self,
        snapshot: &Snapshot,
        details: &SnapshotDetails,
    ) -> Result<SnapshotMeta, Fault> {
        let (id, stored) = (SnapshotId(self.engine.ports.clock.random()), self.engine.now());
        let meta = SnapshotMeta { id, version: snapshot.version.clone(), stored };
        let (escrow, details) = (&self.engine.ports.escrow, format::encode(details));
        escrow.put(&self.job.secret, &meta, &details, &snapshot.bytes).await.map(|()| meta)
    }

    /// Opens the baseline's snapshot for `verify`, and saves the result.
    pub(crate) async fn verify(&self, record: Versioned<Record>) -> Result<(), Error> {
        let id = record.value.snapshot().map(|it| it.id);
        let (result, now) = (self.open_baseline(&record.value).await.map(drop), self.engine.now());
        let save = |it: &mut Record| it.record_verification(id.map(|id| (id, &result)), now);
        self.engine.modify(record, save).await.map(drop)
    }

    /// The baseline's snapshot, after checking that it opens and matches the baseline.
    pub(super) async fn open_baseline(&self, record: &Record) -> Result<Snapshot, Fault> {
        Ok(self.open_baseline_with_summary(record).await?.0)
    }

    pub(super) async fn open_baseline_with_summary(
        &self,
        record: &Record,
    ) -> Result<(Snapshot, SnapshotSummary), Fault> {
        let baseline = self.baseline(record)?;
        let expected = record.snapshot().ok_or_else(|| self.unusable("there is none"))?;
        let (snapshot, found) = self.open(expected.id, baseline.version.clone()).await?;
        let settings = baseline.settings.iter().filter(|(key, _)| !expected.lacks.contains(key));
        if !settings.eq(&found.settings) || found.has_value != expected.has_value {
            return Err(self.unusable("it is not the one that the ledger describes"));
        }
        Ok((snapshot, found))
    }

    pub(super) async fn open(
        &self,
        id: SnapshotId,
        version: Option<VersionId>,
    ) -> Result<(Snapshot, SnapshotSummary), Fault> {
        let bytes = self.engine.ports.escrow.get(&self.job.secret, id).await?;
        let bytes = bytes.ok_or_else(|| self.unusable("it is missing from escrow"))?;
        let snapshot = Snapshot { version, bytes };
        match self.store.store.inspect(&self.job.secret, &snapshot).await {
            Ok(summary) => Ok((snapshot, summary)),
            Err(it) if it.kind == FaultKind::Permanent => Err(self.unusable(it.message.as_str())),
            Err(fault) => Err(fault),
        }
    }

    pub(super) fn baseline<'a>(&self, record: &'a Record) -> Result<&'a Baseline, Fault> {
        record.baseline().ok_or_else(|| self.unusable("there is none"))
    }

    pub(super) fn unusable(&self, why: &str) -> Fault {
        let [accept, status] = ["accept", "status"].map(|it| self.job.secret.command(it));
        let message = format!(
            "the snapshot is refused: {why}. If that cannot be fixed, `{accept}` takes a new snapshot of a live secret, and `{status}` lists the older snapshots"
        );
        Fault::new(FaultKind::Permanent, message)
    }
}
