//! The ledger's documents that are not records. The engine uses them as they are stored.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::model::{Coverage, Destination, NameSetDigest, Pause, SafeText, SecretId};
use crate::state::Outage;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PushedConfig {
    /// A stored document must have it, or a damaged one would read as the defaults.
    #[serde(deserialize_with = "Option::deserialize")]
    pub config: Option<Config>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct GlobalPause {
    pub pause: Option<Pause>,
}

/// The progress of the sweeps of one store.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SweepState {
    pub coverage: Coverage,
    #[serde(rename = "sweeper")]
    pub deployment: Option<DeploymentInfo>,
    pub cursor: Option<Cursor>,
    /// The prefixes that a notice has said cannot be listed.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub announced: BTreeSet<String>,
    /// Notices of bursts have covered the changes that were followed up to this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bursts_announced: Option<Timestamp>,
    /// The last secret whose first check was queued, while others still wait for theirs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checked_up_to: Option<SecretId>,
    /// Whether a notice has said that writes to the second copy are failing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub copy_failure_announced: bool,
}

/// What the last sweep wrote about the deployment that ran it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct DeploymentInfo {
    /// The newest [`Config::VERSION`] that it reads.
    #[serde(rename = "edition")]
    pub config_version: u32,
    /// Its release.
    pub version: Option<SafeText>,
    pub prefixes: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub second_copy: Option<Destination>,
}

/// Where an unfinished sweep continues.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    pub began: Timestamp,
    /// How many of the searches by tag are finished. They come before the listing.
    #[serde(default)]
    pub searched: usize,
    /// How many of its runs have used all their time.
    #[serde(default)]
    pub full_runs: i32,
    /// Of the listing, or of the search that is in progress.
    pub page: Option<String>,
    /// The names with a record on the pages before `page`.
    pub listed: NameSetDigest,
    /// The prefixes that could not be listed, and why.
    #[serde(default)]
    pub gaps: BTreeMap<String, SafeText>,
}

/// How many notices have been sent since a time.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct NoticeCount {
    pub since: Timestamp,
    pub sent: u32,
    #[serde(default)]
    pub parked: u32,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct MassGuard {
    /// The recent re-creations and reverts, by secret so that a retry is not counted again.
    pub begun: BTreeMap<SecretId, Timestamp>,
    pub tripped: Option<Timestamp>,
    pub announced: bool,
    /// The id of the outbox entry that sends the notice.
    pub sender: Option<String>,
    /// A `resume` lets through everything that was held, however much that is.
    pub resumed: Option<Timestamp>,
}

/// The secrets that are down, and are about to be named in one notice.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct DownList {
    /// The id of the outbox entry that sends the notice.
    pub sender: Option<String>,
    pub opened: Timestamp,
    pub due: Timestamp,
    pub last_sent: Timestamp,
    pub spacing: SignedDuration,
    pub secrets: Vec<(SecretId, Outage)>,
    /// How many more there are than a notice can name.
    pub unnamed: usize,
}
