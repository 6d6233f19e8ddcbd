//! The state that people and scripts are shown.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    Condition, Delay, Identity, Incident, ParkReason, Pause, Policy, Record, SecretId, Text,
    VersionId, duration, notice,
};

/// In the order in which they need attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Parked,
    Repairing,
    Paused,
    Drifted,
    Unknown,
    Healthy,
    Retired,
}

/// What the sweeps vouch for. A sweep writes to no record that agrees with its listing, so such a
/// record was last seen when the last finished sweep began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    pub swept: Option<Timestamp>,
    pub period: SignedDuration,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Status {
    pub name: SecretId,
    pub state: State,
    /// Why it is in that state.
    pub cause: Option<Text>,
    pub park_reason: Option<ParkReason>,
    pub last_seen: Option<Timestamp>,
    pub identity: Option<Identity>,
    pub version: Option<VersionId>,
    pub attempts: u32,
    pub next_attempt: Option<Timestamp>,
    pub pause: Option<Pause>,
    /// The command that a parked secret waits for.
    pub next_command: Option<String>,
}

impl State {
    pub fn is_well(self) -> bool {
        matches!(self, Self::Healthy | Self::Retired)
    }
}

impl Coverage {
    /// How long a finding stands without being seen again.
    pub fn shelf_life(&self) -> SignedDuration {
        self.period * 3
    }
}

impl Default for Coverage {
    fn default() -> Self {
        Self { swept: None, period: SignedDuration::from_mins(5) }
    }
}

impl Status {
    /// For a secret of which nothing can be said.
    pub fn unknown(name: SecretId, cause: impl Into<Text>) -> Self {
        Self {
            name,
            state: State::Unknown,
            cause: Some(cause.into()),
            park_reason: None,
            last_seen: None,
            identity: None,
            version: None,
            attempts: 0,
            next_attempt: None,
            pause: None,
            next_command: None,
        }
    }
}

impl Record {
    pub fn status(&self, policy: &Policy, coverage: Coverage, now: Timestamp) -> Status {
        let vouched = coverage.swept.filter(|_| self.is_settled() && self.doubted.is_none());
        let last_seen = self.checked.max(vouched);
        let outdated = last_seen.is_none_or(|at| now.duration_since(at) > coverage.shelf_life());
        let (state, cause) = match &self.condition {
            Condition::Parked(parked) => (State::Parked, Some(parked.cause.to_string())),
            Condition::Retired(retirement) => (State::Retired, Some(retirement.to_string())),
            Condition::Repairing(incident) => {
                let (state, cause) = progress(incident, self.held_by(policy, now));
                (state, Some(cause))
            }
            Condition::Untracked | Condition::Unchecked => {
                (State::Unknown, Some("it has not been checked yet".to_owned()))
            }
            _ if self.doubted.is_some() => {
                (State::Unknown, Some("a sweep saw a change, and a check is queued".to_owned()))
            }
            _ if outdated => {
                let limit = duration::show(coverage.shelf_life());
                (State::Unknown, Some(format!("no sweep or check has seen it for over {limit}")))
            }
            Condition::Drifted(drift) => (State::Drifted, Some(drift.to_string())),
            Condition::Healthy => (State::Healthy, None),
        };
        let park_reason = match &self.condition {
            Condition::Parked(parked) => Some(parked.cause.reason),
            _ => None,
        };
        let command =
            |reason| format!("undrift {} {}", notice::advice(reason).1, self.secret.as_argument());
        Status {
            name: self.secret.clone(),
            state,
            cause: cause.map(Text::from),
            park_reason,
            last_seen,
            identity: self.baseline.as_ref().map(|baseline| baseline.identity.clone()),
            version: self.baseline.as_ref().and_then(|baseline| baseline.version.clone()),
            attempts: self.incident().map_or(0, |incident| incident.attempts),
            next_attempt: self.next().map(|next| next.at),
            pause: self.held_by(policy, now).cloned(),
            next_command: park_reason.map(command),
        }
    }
}

fn progress(incident: &Incident, pause: Option<&Pause>) -> (State, String) {
    let repairing = |cause: &str| (State::Repairing, cause.to_owned());
    match (incident.next.map(|next| next.why), pause, &incident.last_fault) {
        (Some(_), Some(pause), _) if incident.down_since.is_some() => {
            (State::Paused, format!("a repair is owed, and writes are held {pause}"))
        }
        (Some(Delay::Grace), ..) => repairing("it is gone; waiting in case a deploy replaces it"),
        (Some(Delay::Backoff), _, Some(fault)) => repairing(fault.as_str()),
        _ => repairing("a repair is under way"),
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Parked => "parked",
            Self::Repairing => "repairing",
            Self::Paused => "paused",
            Self::Drifted => "drifted",
            Self::Unknown => "unknown",
            Self::Healthy => "healthy",
            Self::Retired => "retired",
        })
    }
}
