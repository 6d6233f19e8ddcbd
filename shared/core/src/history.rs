//! What happened to a secret, when, and by whom.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    Actor, Cause, Channel, Drift, Identity, Pause, Record, Retirement, Text, VersionId, duration,
};

/// History lives in the record, so it is bounded. The logs hold the rest.
const KEPT: usize = 40;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Counts up from 1 for each secret.
    pub number: u64,
    pub at: Timestamp,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Enrolled,
    NewValue {
        version: VersionId,
    },
    Deleted {
        by: Box<Actor>,
    },
    Failed {
        attempt: u32,
        fault: Text,
    },
    Held {
        pause: Pause,
    },
    Restored {
        identity: Identity,
        took: SignedDuration,
        deleted_by: Option<Box<Actor>>,
    },
    /// An incident ended without a write of undrift's.
    Resolved,
    Replaced {
        identity: Identity,
    },
    Drifted {
        drift: Drift,
        deleted_by: Option<Box<Actor>>,
    },
    Parked {
        cause: Cause,
        deleted_by: Option<Box<Actor>>,
    },
    Redriven,
    RestoreAsked {
        by: Text,
    },
    Retired {
        retirement: Retirement,
    },
    /// A new secret took a retired name.
    Namesake {
        identity: Identity,
    },
    Reinstated {
        by: Option<Text>,
    },
    Paused {
        pause: Pause,
    },
    Resumed {
        by: Text,
    },
}

impl Record {
    pub(crate) fn note(&mut self, at: Timestamp, event: Event) -> Entry {
        let number = self.history.last().map_or(1, |last| last.number + 1);
        let entry = Entry { number, at, event };
        self.history.push(entry.clone());
        self.history.drain(..self.history.len().saturating_sub(KEPT));
        entry
    }

    /// Notes an event and owes a notice of it.
    pub(crate) fn announce(&mut self, at: Timestamp, event: Event) -> Entry {
        let entry = self.note(at, event);
        self.owe(Channel::Notice, entry.clone());
        entry
    }

    /// The deletions that events have reported, with the time each was heard of.
    pub(crate) fn deletions(&self) -> impl Iterator<Item = (Timestamp, &Actor)> {
        self.history.iter().filter_map(|entry| match &entry.event {
            Event::Deleted { by } => Some((entry.at, &**by)),
            _ => None,
        })
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Enrolled => f.write_str("first seen"),
            Self::NewValue { version } => write!(f, "new value, version {}", version.0),
            Self::Deleted { by } => write!(f, "deleted by {by}"),
            Self::Failed { attempt, fault } => write!(f, "attempt {attempt} failed: {fault}"),
            Self::Held { pause } => write!(f, "repair held by a pause {pause}"),
            Self::Restored { identity, took, .. } => write!(
                f,
                "restored as {}, {} after the deletion was seen",
                identity.0,
                duration::show(*took)
            ),
            Self::Resolved => f.write_str("seen live again, with no write by undrift"),
            Self::Replaced { identity } => {
                write!(f, "replaced by {}, which is now the baseline", identity.0)
            }
            Self::Drifted { drift, .. } => write!(f, "left alone: {drift}"),
            Self::Parked { cause, .. } => write!(f, "parked as {cause}"),
            Self::Redriven => f.write_str("redriven"),
            Self::RestoreAsked { by } => write!(f, "{by} asked for a restore"),
            Self::Retired { retirement } => write!(f, "protection ended: {retirement}"),
            Self::Namesake { identity } => {
                write!(f, "the new secret {} took this retired name", identity.0)
            }
            Self::Reinstated { by: Some(by) } => write!(f, "protection resumed by {by}"),
            Self::Reinstated { by: None } => f.write_str("protection resumed: selected again"),
            Self::Paused { pause } => write!(f, "paused {pause}"),
            Self::Resumed { by } => write!(f, "pause ended by {by}"),
        }
    }
}
