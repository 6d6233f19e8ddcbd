//! What the ledger holds about one secret.

use std::collections::BTreeSet;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::settings::phrase;
use crate::{
    Actor, Aspect, Baseline, Entry, Escrowed, Identity, Incident, Next, Nonce, Owed, Owner, Pause,
    Policy, SecretId, Sight, Tags, Text, VersionId,
};

/// The unit of compare-and-swap. A change of state, its history and the messages that it calls for
/// are saved in one write, so no crash can part them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub secret: SecretId,
    pub condition: Condition,
    /// Absent until the secret has been seen live.
    pub baseline: Option<Baseline>,
    /// Absent until any secret has been seen under the name.
    pub sight: Option<Sight>,
    /// The secret whose live state is to become the baseline, whatever the policy says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Identity>,
    /// The drift that people have been told of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reported: Option<Drift>,
    /// Since when the snapshot that is next to be erased has been out of use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub superseded: Option<Timestamp>,
    /// When protection last ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retired_at: Option<Timestamp>,
    /// When a person asked for its snapshots to be erased, until they have been.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forgotten: Option<Timestamp>,
    /// When it last could not be read while retired.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unread: Option<Timestamp>,
    /// The last deletion seen in a store that does not count a recovery as a change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletion: Option<Deletion>,
    /// Whether its deletion would only be reported.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub watched: bool,
    /// The tags that it was last selected with.
    pub tags: Tags,
    /// When the last check that got an answer began.
    pub checked: Option<Timestamp>,
    /// Set by a sweep whose listing disagreed with this record, until a check settles the matter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubted: Option<Timestamp>,
    /// Held while work may be in flight, whatever the condition has become since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lease: Option<Lease>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pause: Option<Pause>,
    /// The author of the deletion reported since the secret was last seen live.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deleted_by: Option<Box<Actor>>,
    /// The author of the last other change reported since it was healthy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_by: Option<Box<Actor>>,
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
    Disabled,
    NotOurs(Owner),
    /// Required, and not there.
    Missing,
    Differs {
        value: Option<VersionId>,
        aspects: BTreeSet<Aspect>,
    },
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
    /// A principal in the rule's `retired_by` deleted it.
    DeletedBy(Text),
    /// The configuration or the deployment's prefix changed.
    Deselected,
    /// It was deleted before first sight, and that deletion has run its course.
    NeverSeenLive,
}

/// Kept for a while after it is undone, so that a read from before then is not believed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deletion {
    pub stamp: Timestamp,
    /// When the secret was first seen live again.
    pub undone: Option<Timestamp>,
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
            sight: None,
            accepted: None,
            reported: None,
            superseded: None,
            retired_at: None,
            forgotten: None,
            unread: None,
            deletion: None,
            watched: false,
            changed_by: None,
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

    pub fn escrowed(&self) -> Option<&Escrowed> {
        self.baseline.as_ref()?.escrow.as_ref()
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
    pub(crate) fn held_by<'a>(&'a self, policy: &'a Policy, now: Timestamp) -> Option<&'a Pause> {
        let pauses = self.pause.iter().chain(&policy.pause);
        pauses.filter(|pause| now < pause.until).max_by_key(|pause| pause.until)
    }
}

impl Condition {
    pub(crate) fn incident_mut(&mut self) -> Option<&mut Incident> {
        match self {
            Self::Repairing(incident) => Some(incident),
            Self::Parked(parked) => Some(&mut parked.incident),
            _ => None,
        }
    }
}

impl Drift {
    /// Whether its author changed the secret, and did not delete it.
    pub(crate) fn is_change(&self) -> bool {
        matches!(self, Self::Differs { .. } | Self::Disabled)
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
            Self::Replaced => {
                f.write_str("another secret took its name, and is not taken as the baseline")
            }
            Self::Missing => f.write_str("it is required, and does not exist"),
            Self::Differs { value, aspects } => {
                write!(f, "it differs from its baseline in: {}", phrase(value.is_some(), aspects))
            }
            Self::NoValue => f.write_str("it has no current value"),
            Self::Disabled => f.write_str("it is disabled, and undrift never enables a secret"),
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
            Self::DeletedBy(principal) => {
                write!(f, "{principal} deleted it, which `retired_by` allows")
            }
            Self::Deselected => f.write_str("the configuration no longer selects it"),
            Self::NeverSeenLive => {
                f.write_str("it was deleted before first sight, and is now gone")
            }
        }
    }
}
