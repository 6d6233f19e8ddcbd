//! What the ledger holds about one secret.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    Actor, Entry, Identity, Nonce, Owed, Owner, Pause, Policy, Secret, SecretId, Tags, Text,
    VersionId,
};

/// The unit of compare-and-swap. A change of state, its history and the messages that it calls for
/// are saved in one write, so no crash can part them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub secret: SecretId,
    pub condition: Condition,
    /// Absent until the secret has been seen live.
    pub baseline: Option<Baseline>,
    /// The tags that it was last selected with.
    pub tags: Tags,
    /// When the last check that got an answer began.
    pub checked: Option<Timestamp>,
    /// Set by a sweep whose listing disagreed with this record, until a check settles the matter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubted: Option<Timestamp>,
    /// Held while a write to the store may be in flight, whatever the condition has become since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lease: Option<Lease>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pause: Option<Pause>,
    /// The author of the deletion reported since the secret was last seen live.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deleted_by: Option<Box<Actor>>,
    /// When the latest repairs succeeded, for the fight guard.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<Timestamp>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outbox: Vec<Owed>,
    pub history: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    /// The ledger has no record. One in this condition is never saved.
    Untracked,
    /// Selected, but not yet read directly.
    Unchecked,
    Healthy,
    Drifted(Drift),
    Repairing(Box<Incident>),
    Parked(Box<Parked>),
    Retired(Retirement),
}

/// The secret as it was last seen live and accepted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Baseline {
    pub identity: Identity,
    pub version: Option<VersionId>,
    pub changed: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
}

/// A difference that is left as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Drift {
    /// Recoverable, and only watched.
    Deleted,
    /// Gone, and only watched or not undrift's to touch.
    Purged,
    DeletedBeforeFirstSight,
    /// Another secret holds the name and cannot be taken as the baseline.
    Replaced,
    NoValue,
    NotOurs(Owner),
}

/// One round of trying to read or repair a secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    pub opened: Timestamp,
    pub mandate: Mandate,
    /// When the secret was first seen not to be live. Absent while it is only unreadable.
    pub down_since: Option<Timestamp>,
    /// Since when every answer has been that it is gone.
    pub gone_since: Option<Timestamp>,
    /// Attempts spent, the denied ones included.
    pub attempts: u32,
    pub denials: u32,
    /// The sum of the polls' delays.
    pub waited: SignedDuration,
    /// Since when the store has refused the write as not fitting the secret's state.
    pub conflict_since: Option<Timestamp>,
    pub last_fault: Option<Text>,
    /// A write that has happened, or may have.
    pub intent: Option<Intent>,
    /// Absent when the incident is due at once.
    pub next: Option<Next>,
}

/// On whose word an incident acts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mandate {
    Policy,
    /// A person ran `restore`, which outranks report-only settings.
    Operator {
        /// The retirement to go back to afterwards.
        retired: Option<Retirement>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Intent {
    Recover {
        identity: Identity,
        /// Which deletion it undoes.
        stamp: Option<Timestamp>,
        /// When the store accepted the call.
        accepted: Option<Timestamp>,
    },
}

/// When an incident goes on, and which job will come back for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Next {
    pub at: Timestamp,
    pub job: Nonce,
    pub why: Delay,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delay {
    /// After a failure. No job may call the store sooner.
    Backoff,
    /// For `recreate_after`. Checks go on.
    Grace,
    /// Until a pause ends. Checks go on.
    Pause,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parked {
    pub since: Timestamp,
    /// The last look to see whether someone has fixed it.
    pub looked: Timestamp,
    pub cause: Cause,
    pub token: Nonce,
    /// The job that gave up, whose id the dead letter keeps.
    pub job: Nonce,
    pub incident: Incident,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cause {
    pub reason: ParkReason,
    pub detail: Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ParkReason {
    Denied,
    Exhausted,
    Refused,
    Lost,
    Contested,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Retirement {
    /// Holds for the name until it is undone. The others end when a live secret is selected again.
    Command {
        by: Text,
        reason: Option<Text>,
    },
    TaggedOff,
    /// The configuration or the deployment's prefix changed.
    Deselected,
    /// It was deleted before first sight, and that deletion has run its course.
    NeverSeenLive,
}

/// One worker's exclusive right to do something, which lapses by itself if the worker dies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    pub worker: Nonce,
    pub taken: Timestamp,
    pub until: Timestamp,
}

impl Record {
    pub fn untracked(secret: SecretId) -> Self {
        Self {
            secret,
            condition: Condition::Untracked,
            baseline: None,
            tags: Tags::new(),
            checked: None,
            doubted: None,
            lease: None,
            pause: None,
            deleted_by: None,
            repairs: Vec::new(),
            outbox: Vec::new(),
            history: Vec::new(),
        }
    }

    pub fn is_tracked(&self) -> bool {
        self.condition != Condition::Untracked
    }

    /// The incident that is open or parked.
    pub fn incident(&self) -> Option<&Incident> {
        match &self.condition {
            Condition::Repairing(incident) => Some(incident),
            Condition::Parked(parked) => Some(&parked.incident),
            _ => None,
        }
    }

    /// When an open incident goes on.
    pub fn next(&self) -> Option<Next> {
        match &self.condition {
            Condition::Repairing(incident) => incident.next,
            _ => None,
        }
    }

    pub fn live_lease(&self, now: Timestamp) -> Option<Lease> {
        self.lease.filter(|lease| now < lease.until)
    }

    /// The pause, of this secret or of all, that holds writes the longest.
    pub fn held_by<'a>(&'a self, policy: &'a Policy, now: Timestamp) -> Option<&'a Pause> {
        let pauses = self.pause.iter().chain(&policy.pause);
        pauses.filter(|pause| now < pause.until).max_by_key(|pause| pause.until)
    }
}

impl Incident {
    pub(crate) fn open(now: Timestamp, mandate: Mandate) -> Self {
        Self {
            opened: now,
            mandate,
            down_since: None,
            gone_since: None,
            attempts: 0,
            denials: 0,
            waited: SignedDuration::ZERO,
            conflict_since: None,
            last_fault: None,
            intent: None,
            next: None,
        }
    }

    /// A fresh round: what is known about the secret stays, and what was spent is forgotten.
    pub(crate) fn reopen(&self, now: Timestamp, mandate: Mandate) -> Self {
        Self {
            down_since: self.down_since,
            gone_since: self.gone_since,
            intent: self.intent.clone(),
            ..Self::open(now, mandate)
        }
    }
}

impl From<&Secret> for Baseline {
    fn from(secret: &Secret) -> Self {
        Self {
            identity: secret.identity.clone(),
            version: secret.version.clone(),
            changed: secret.changed,
            owner: secret.owner.clone(),
        }
    }
}

impl fmt::Display for Drift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deleted => f.write_str("it is deleted, and only watched"),
            Self::Purged => f.write_str("it is gone for good"),
            Self::DeletedBeforeFirstSight => {
                f.write_str("it was already deleted when first seen, which may have been meant")
            }
            Self::Replaced => f.write_str(
                "another secret took its name, and that one is deleted, empty or not selected",
            ),
            Self::NoValue => f.write_str("it has no current value"),
            Self::NotOurs(Owner::Service(service)) => {
                write!(f, "it is owned by the service {service}")
            }
            Self::NotOurs(Owner::Primary(region)) => {
                write!(f, "it is a replica, whose primary is in {region}")
            }
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reason = match self.reason {
            ParkReason::Denied => "denied",
            ParkReason::Exhausted => "exhausted",
            ParkReason::Refused => "refused",
            ParkReason::Lost => "lost",
            ParkReason::Contested => "contested",
        };
        write!(f, "{reason}: {}", self.detail)
    }
}

impl fmt::Display for Retirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command { by, reason: None } => write!(f, "{by} retired it"),
            Self::Command { by, reason: Some(reason) } => write!(f, "{by} retired it: {reason}"),
            Self::TaggedOff => f.write_str("it is tagged undrift=off"),
            Self::Deselected => f.write_str("the configuration no longer selects it"),
            Self::NeverSeenLive => {
                f.write_str("it was deleted before first sight, and is now gone")
            }
        }
    }
}
