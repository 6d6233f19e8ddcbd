//! The dry run: what the planner would do under a configuration. It writes nothing anywhere.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde::Serialize;
use undrift_core::{
    Condition, Config, Need, Observation, OnDelete, Policy, Record, SecretId, Step, Unselected,
    plan,
};

use crate::{Engine, Error, FAN_OUT};

/// What would happen to one secret.
#[derive(Debug, Serialize)]
pub struct Forecast {
    pub name: SecretId,
    pub action: Action,
    /// `tag`, or `rule` and its position.
    pub selected_by: Option<String>,
    pub reason: Option<String>,
}

/// In the order in which they need attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Restore,
    Park,
    Hold,
    Retry,
    Report,
    Retire,
    /// Someone meant to protect it, and it is not protected.
    Skip,
    Protect,
    Watch,
    Ignore,
}

impl Action {
    pub fn is_drift(self) -> bool {
        self <= Self::Report
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Engine {
    pub async fn preview(&self, config: Config) -> Result<Vec<Forecast>, Error> {
        let policy = self.policy_of(Arc::new(config), self.global_pause().await?);
        let mut records = BTreeMap::new();
        self.scan(|secret, record| drop(records.insert(secret, record))).await?;

        let (mut listed, mut cursor) = (BTreeMap::new(), None);
        loop {
            let page = self.ports.store.list(cursor.as_deref()).await?;
            listed.extend(page.items);
            cursor = page.next;
            if cursor.is_none() {
                break;
            }
        }
        for secret in records.keys() {
            listed.entry(secret.clone()).or_insert(Observation::Gone);
        }
        let cases = listed.into_iter().map(|(secret, listed)| {
            let record = records.remove(&secret);
            self.forecast(&policy, secret, record, listed)
        });
        let mut forecasts: Vec<_> = stream::iter(cases).buffer_unordered(FAN_OUT).collect().await;
        forecasts.sort_by(|a, b| (a.action, &a.name).cmp(&(b.action, &b.name)));
        Ok(forecasts)
    }

    async fn forecast(
        &self,
        policy: &Policy,
        name: SecretId,
        record: Option<Result<Record, Error>>,
        mut seen: Observation,
    ) -> Forecast {
        let record = match record.unwrap_or_else(|| Ok(Record::untracked(name.clone()))) {
            Ok(record) => record,
            Err(error) => {
                let reason = Some(error.to_string());
                return Forecast { name, action: Action::Report, selected_by: None, reason };
            }
        };
        // As in a job, only a direct read decides on a secret that seems to have changed.
        let now = self.now();
        let differs = record.need(policy, &seen, now) == Some(Need::Differs);
        if record.is_tracked() && (differs || record.incident().is_some()) {
            seen = self.ports.store.observe(&name).await;
        }
        describe(policy, record, &seen, now)
    }
}

fn describe(policy: &Policy, record: Record, seen: &Observation, now: Timestamp) -> Forecast {
    let plan = plan(policy, &record, seen, now);
    let watched = plan.selection.as_ref().is_some_and(|it| it.on_delete == OnDelete::Report);
    let (action, reason) = match (plan.step, &record.condition) {
        (Step::Healthy, _) if watched => (Action::Watch, None),
        (Step::Healthy, _) => (Action::Protect, None),
        (Step::Recover { .. }, _) => (Action::Restore, Some("it is deleted".to_owned())),
        (Step::Report(drift), _) => (Action::Report, Some(drift.to_string())),
        (Step::Retire(retirement), _) => (Action::Retire, Some(retirement.to_string())),
        (Step::Hold(pause), _) => (Action::Hold, Some(format!("writes are held {pause}"))),
        (Step::Fail(fault), _) => (Action::Retry, Some(fault.to_string())),
        (Step::Park(cause), _) => (Action::Park, Some(cause.to_string())),
        (Step::Wait { until }, _) => {
            (Action::Park, Some(format!("it is gone, and is lost unless it is back by {until:.0}")))
        }
        (Step::Stay, Condition::Parked(parked)) => {
            (Action::Park, Some(format!("it stays parked as {}", parked.cause)))
        }
        (Step::Stay, _) => (Action::Ignore, Some("it is retired".to_owned())),
        (Step::Ignore(why @ (Unselected::NoMatch | Unselected::Off)), _) => {
            (Action::Ignore, Some(why.to_string()))
        }
        (Step::Ignore(why), _) => (Action::Skip, Some(why.to_string())),
    };
    let selected_by = plan.selection.map(|selection| selection.by.to_string());
    Forecast { name: record.secret, action, selected_by, reason }
}
