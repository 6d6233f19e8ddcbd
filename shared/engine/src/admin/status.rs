//! Reading the ledger for people: status, history, and what is still being worked on.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use undrift_core::format::v1::{DeploymentInfo, SweepState};
use undrift_core::{
    CopySummary, Coverage, Destination, Gap, NameFilter, Pause, Policy, Record, RecordState,
    RedriveToken, SecretId, SnapshotStatus, Status, Terraform,
};

use crate::engine::Engine;
use crate::error::Error;
use crate::repository::Versioned;
use crate::stores::RegisteredStore;

/// How long after a repair `status` still offers the Terraform imports for it.
const IMPORTS_SHOWN: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Debug, Serialize)]
pub struct Overview {
    /// What needs attention comes first.
    pub secrets: Vec<Status>,
    /// When the last finished sweep began.
    pub last_sweep: Option<Timestamp>,
    /// The pause of all writes.
    pub pause: Option<Pause>,
    /// Whether re-creations and reverts are held until a `resume`.
    pub mass_guard: bool,
    /// While repairs are held because the ledger may be an old backup, the time of its last sweep.
    pub old_ledger: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub second_copy: Option<CopySummary>,
    /// Whether the configuration in force repairs nothing without a `restore`.
    pub report_only: bool,
    /// Whether a sweep has finished within three periods. If not, this list may lack secrets.
    pub sweeping: bool,
    /// What the last sweep could not list, by the prefix of its names.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unlisted: BTreeMap<String, Gap>,
    /// The secrets whose job or message is more than three sweep periods late.
    #[serde(skip)]
    pub overdue: Vec<SecretId>,
    /// The secrets whose records are damaged.
    #[serde(skip)]
    pub damaged: Vec<SecretId>,
}

/// Work that has been asked for and is not finished, parked or paused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pending {
    pub count: usize,
    /// When the first of it is due.
    pub next: Timestamp,
}

impl Overview {
    pub fn is_ok(&self) -> bool {
        self.secrets.iter().all(|status| status.state.is_ok())
    }
}

impl Engine {
    /// The status of one secret, or of all.
    pub async fn overview(&self, only: Option<&SecretId>) -> Result<Overview, Error> {
        // The sweep's time is read first. A record that is read later shows if that sweep marked it.
        let (policies, coverage) = self.policies_as_deployed().await?;
        let (mut secrets, mut overdue, mut damaged) = (Vec::new(), Vec::new(), Vec::new());
        let mut named = None;
        self.visit(only, |secret, record| match record {
            Ok(record) if only.is_none() && record.retention().discarded => {}
            Ok(record) => {
                let (store, now) = (self.store_index(&secret), self.now());
                let (policy, coverage) = (&policies[store], &coverage[store]);
                overdue.extend(
                    record.is_overdue(&policy.config, coverage.max_age(), now).then_some(secret),
                );
                secrets.push(record.status(policy, coverage, now));
                named = only.and(Some(record));
            }
            Err(error) => {
                damaged.extend(matches!(error, Error::Damaged { .. }).then(|| secret.clone()));
                secrets.push(Status::unknown(secret, error.to_string()));
            }
        })
        .await?;
        if let (Some(record), [status]) = (named, secrets.as_mut_slice()) {
            let mut all = self.ports.escrow.list(record.secret()).await?;
            all.sort_by_key(|meta| std::cmp::Reverse(meta.stored));
            let label =
                |meta| SnapshotStatus { settings_only: !record.may_have_value(&meta), meta };
            status.snapshots = Some(all.into_iter().map(label).collect());
            status.terraform = self.latest_terraform(&record);
        }
        secrets.sort_by(|a, b| (a.state, &a.name).cmp(&(b.state, &b.name)));
        let is_on =
            |(store, it): (&RegisteredStore, _)| store.is_on(&policies[0].config).then_some(it);
        let coverage: Vec<Coverage> = self.stores.iter().zip(coverage).filter_map(is_on).collect();
        let is_recent = |it: &Coverage| it.swept.is_some_and(|at| self.now() <= at + it.max_age());
        let mut second_copy = CopySummary::new(&policies[0]);
        if let Some(summary) = &mut second_copy {
            secrets.iter().filter_map(|it| it.second_copy.as_ref()).for_each(|it| summary.add(it));
        }
        Ok(Overview {
            second_copy,
            old_ledger: coverage.iter().find_map(|it| it.too_old(self.now())),
            secrets,
            overdue,
            damaged,
            last_sweep: coverage.iter().map(|it| it.swept).min().flatten(),
            sweeping: coverage.iter().all(is_recent),
            unlisted: coverage.into_iter().flat_map(|it| it.gaps).collect(),
            // These are the same for every store.
            report_only: policies[0].config.report_only,
            pause: policies[0].pause.clone(),
            mass_guard: policies[0].mass_guard_tripped,
        })
    }

    /// A command may not know of a deployment's second copy, except from what its last sweep wrote.
    async fn policies_as_deployed(&self) -> Result<(Vec<Policy>, Vec<Coverage>), Error> {
        let (policies, sweeps) = self.policies_and_sweeps().await?;
        let complete = |(mut policy, sweep): (Policy, Versioned<SweepState>)| {
            let swept = sweep.value.deployment.and_then(|it| it.second_copy);
            policy.second_copy = policy.second_copy.or(swept);
            (policy, sweep.value.coverage)
        };
        Ok(policies.into_iter().zip(sweeps).map(complete).unzip())
    }

    pub async fn second_copy(&self) -> Result<Option<Destination>, Error> {
        Ok(self.policies_as_deployed().await?.0.remove(0).second_copy)
    }

    fn latest_terraform(&self, record: &Record) -> Option<Terraform> {
        let recent =
            record.history().iter().rev().take_while(|it| self.now() < it.at + IMPORTS_SHOWN);
        let mut recent = recent.filter(|_| !record.is_retired());
        recent.find_map(|entry| self.store(record.secret()).terraform(record, entry))
    }

    /// That of the first store.
    pub async fn coverage(&self) -> Result<Coverage, Error> {
        Ok(self.sweep_states().await?.remove(0).value.coverage)
    }

    /// `None` until a sweep has run.
    pub async fn deployment_info(&self) -> Result<Option<DeploymentInfo>, Error> {
        Ok(self.sweep_states().await?.remove(0).value.deployment)
    }

    /// The name of every secret that has a record.
    pub async fn names(&self) -> Result<Vec<SecretId>, Error> {
        let mut names = Vec::new();
        self.scan(|secret, _| names.push(secret)).await.map(|()| names)
    }

    /// Whether it is parked or its record is damaged, either of which leaves a dead letter.
    pub async fn has_dead_letter(&self, secret: &SecretId) -> Result<bool, Error> {
        match self.read_record(secret).await {
            Err(Error::Damaged { .. }) => Ok(true),
            read => Ok(read?.value.parked().is_some()),
        }
    }

    /// Of the secrets `among`, or of all if that is empty. `redriven` has the tokens whose jobs are on their way to parked secrets.
    pub async fn pending(
        &self,
        among: &[SecretId],
        redriven: &[RedriveToken],
    ) -> Result<Option<Pending>, Error> {
        let (now, filter, mut times) = (self.now(), NameFilter::new(among, &[]), Vec::new());
        // Only a wait for all the work includes the second copy, which holds up no repair.
        let policies =
            if among.is_empty() { self.policies_as_deployed().await?.0 } else { Vec::new() };
        let only = if let [only] = among { Some(only) } else { None };
        self.visit(only, |secret, record| {
            let Some(record) = record.ok().filter(|_| filter.matches(&secret)) else { return };
            let repair = match (record.state(), record.requeue()) {
                (_, Some(next)) => (!next.why.is_hold()).then_some(next.at),
                (RecordState::Unchecked { .. } | RecordState::Repairing(_), None) => Some(now),
                (RecordState::Parked(parked), _) if redriven.contains(&parked.token) => Some(now),
                _ => record.checks().stale_since,
            };
            let copy =
                policies.get(self.store_index(&secret)).and_then(|it| record.copy_due(it, now));
            let copy = copy.filter(|_| record.copies().failure.is_none()).map(|_| now);
            times.extend(repair.into_iter().chain(record.postponed_until()).chain(copy).min());
        })
        .await?;
        Ok(times.iter().min().map(|&next| Pending { count: times.len(), next }))
    }

    async fn visit(
        &self,
        only: Option<&SecretId>,
        mut visit: impl FnMut(SecretId, Result<Record, Error>),
    ) -> Result<(), Error> {
        let Some(secret) = only else { return self.scan(visit).await };
        self.tracked_record(secret).await.map(|record| visit(secret.clone(), Ok(record.value)))
    }
}
