//! Reading the ledger for people: status, history, and what is still being worked on.

use jiff::Timestamp;
use serde::Serialize;
use undrift_core::{Condition, Coverage, Delay, Entry, Pause, Record, SecretId, Status};

use crate::ports::Key;
use crate::sweep::SweepDocument;
use crate::{Engine, Error};

#[derive(Debug, Serialize)]
pub struct Overview {
    /// What needs attention comes first.
    pub secrets: Vec<Status>,
    /// When the last finished sweep began.
    pub last_sweep: Option<Timestamp>,
    /// The pause of all writes.
    pub pause: Option<Pause>,
}

/// Work that has been asked for and is not finished, parked or paused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pending {
    pub count: usize,
    /// The earliest that any of it can move.
    pub next: Timestamp,
}

impl Overview {
    pub fn is_well(&self) -> bool {
        self.secrets.iter().all(|status| status.state.is_well())
    }
}

impl Engine {
    /// The status of one secret, or of all.
    pub async fn overview(&self, only: Option<&SecretId>) -> Result<Overview, Error> {
        // The sweep's time is read first: it must not vouch for a record read before its doubt.
        let (policy, coverage) = futures::try_join!(self.policy(), self.coverage())?;
        let mut secrets = Vec::new();
        self.visit(only, |secret, record| {
            secrets.push(match record {
                Ok(record) => record.status(&policy, coverage, self.now()),
                Err(error) => Status::unknown(secret, error.to_string()),
            });
        })
        .await?;
        secrets.sort_by(|a, b| (a.state, &a.name).cmp(&(b.state, &b.name)));
        Ok(Overview { secrets, last_sweep: coverage.swept, pause: policy.pause })
    }

    pub async fn coverage(&self) -> Result<Coverage, Error> {
        Ok(self.read::<SweepDocument>(&Key::Sweep).await?.value.coverage)
    }

    pub async fn history(&self, secret: &SecretId) -> Result<Vec<Entry>, Error> {
        Ok(self.tracked_record(secret).await?.value.history)
    }

    pub async fn pending(&self, only: Option<&SecretId>) -> Result<Option<Pending>, Error> {
        let now = self.now();
        let mut times = Vec::new();
        self.visit(only, |_, record| {
            times.extend(record.ok().and_then(|record| match (&record.condition, record.next()) {
                (_, Some(next)) => (next.why != Delay::Pause).then_some(next.at),
                (Condition::Unchecked | Condition::Repairing(_), None) => Some(now),
                _ => record.doubted,
            }));
        })
        .await?;
        Ok(times.iter().min().map(|&next| Pending { count: times.len(), next }))
    }

    async fn visit(
        &self,
        only: Option<&SecretId>,
        mut visit: impl FnMut(SecretId, Result<Record, Error>),
    ) -> Result<(), Error> {
        match only {
            Some(secret) => {
                visit(secret.clone(), Ok(self.tracked_record(secret).await?.value));
                Ok(())
            }
            None => self.scan(visit).await,
        }
    }
}
