//! A stored record.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use o2o::o2o;
use serde::{Deserialize, Serialize};

use super::incident::Incident;
use crate::model::{
    self, Actor, Digest, Digests, Identity, JobId, Owner, Pause, RedriveToken, SafeText, SecretId,
    SettingKey, SnapshotId, Tags, VersionId, WorkerId,
};
use crate::state::{self, Cause, Copies, Drift, HistoryEntry, Retirement};

#[serde_with::apply(
    Option => #[serde(skip_serializing_if = "Option::is_none")],
    Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")],
    BTreeSet => #[serde(default, skip_serializing_if = "BTreeSet::is_empty")],
    bool => #[serde(default, skip_serializing_if = "std::ops::Not::not")],
)]
#[derive(Serialize, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "the stored fields cannot change")]
pub struct Record {
    pub(crate) format: u64,
    pub(crate) secret: SecretId,
    pub(crate) condition: Condition,
    pub(crate) baseline: Option<Baseline>,
    pub(crate) sight: Option<Sight>,
    pub(crate) accepted: Option<Identity>,
    pub(crate) reported: Option<Drift>,
    pub(crate) superseded: Option<Timestamp>,
    pub(crate) retired_at: Option<Timestamp>,
    pub(crate) forgotten: Option<Timestamp>,
    pub(crate) unread: Option<Timestamp>,
    pub(crate) deletion: Option<Deletion>,
    pub(crate) watched: bool,
    pub(crate) tags: Tags,
    pub(crate) checked: Option<Timestamp>,
    pub(crate) doubted: Option<Timestamp>,
    pub(crate) lease: Option<Lease>,
    pub(crate) pause: Option<Pause>,
    pub(crate) deleted_by: Option<Box<Actor>>,
    pub(crate) changed_by: Option<Box<Actor>>,
    pub(crate) repairs: Vec<Timestamp>,
    pub outbox: Vec<Owed>,
    pub history: Vec<HistoryEntry>,
    // Format 2 adds the rest.
    pub(crate) own_tags: Option<Tags>,
    pub(crate) tag_event: Option<(Timestamp, bool)>,
    pub(crate) off_ignored: bool,
    pub(crate) unfinished: bool,
    pub(crate) extras: BTreeSet<SafeText>,
    pub(crate) without_value: Vec<SnapshotId>,
    pub(crate) earlier_value: Option<SnapshotId>,
    pub(crate) unparked: Option<Timestamp>,
    pub(crate) unchecked_since: Option<Timestamp>,
    pub(crate) reported_at: Option<Timestamp>,
    pub(crate) deletion_events: Vec<(Timestamp, u64)>,
    pub(crate) recent_authors: Vec<(Timestamp, SafeText)>,
    pub(crate) requests: Vec<JobId>,
    pub(crate) latest_snapshot: Option<LatestSnapshot>,
    pub(crate) in_use_until: Vec<(SnapshotId, Timestamp)>,
    pub(crate) gone_since: Option<Timestamp>,
    pub(crate) discarded: bool,
    pub(crate) followed: Vec<FollowedChange>,
    pub(crate) copied: Option<CopiedVersion>,
    pub(crate) verify_job: Option<JobId>,
    pub(crate) verify_failure: Option<(SnapshotId, SafeText)>,
    pub(crate) verify_failure_is_permanent: bool,
    pub(crate) archived: Option<u64>,
    pub(crate) copies: Option<Copies>,
}

#[derive(Serialize, Deserialize, o2o)]
#[serde(rename_all = "snake_case")]
#[map_owned(state::LatestSnapshot)]
pub enum LatestSnapshot {
    Baseline,
    Other { id: SnapshotId, content: Digest },
    Unknown,
}

#[derive(Serialize, Deserialize, o2o)]
#[map_owned(state::FollowedChange)]
pub struct FollowedChange {
    at: Timestamp,
    followed: Timestamp,
    by: Option<SafeText>,
}

#[derive(Serialize, Deserialize, o2o)]
#[map_owned(state::CopiedVersion)]
pub struct CopiedVersion {
    copy: VersionId,
    original: VersionId,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    Untracked,
    Unchecked,
    Healthy,
    Drifted(Drift),
    Repairing(Box<Incident>),
    Parked(Box<Parked>),
    Retired(Retirement),
}

#[derive(Serialize, Deserialize, o2o)]
#[map_owned(state::Parked)]
pub struct Parked {
    since: Timestamp,
    #[map(last_check)]
    looked: Timestamp,
    cause: Cause,
    token: RedriveToken,
    job: JobId,
    #[map(~.into())]
    incident: Incident,
}

#[derive(Serialize, Deserialize, o2o)]
#[map_owned(model::Baseline)]
pub struct Baseline {
    identity: Identity,
    version: Option<VersionId>,
    settings: Digests,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<Owner>,
    #[map(snapshot, ~.map(Into::into))]
    escrow: Option<Escrowed>,
}

#[derive(Serialize, Deserialize, o2o)]
#[map_owned(model::SnapshotRef)]
struct Escrowed {
    id: SnapshotId,
    key: SafeText,
    has_value: bool,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    lacks: BTreeSet<SettingKey>,
    #[map(taken)]
    sealed: Timestamp,
    verified: Timestamp,
    current: Timestamp,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize, Deserialize, o2o)]
#[map_owned(model::LastObserved)]
pub struct Sight {
    identity: Identity,
    version: Option<VersionId>,
    changed: Option<Timestamp>,
    made: Option<Timestamp>,
    numbered: Option<Box<model::LastNumbered>>,
    expiration: Option<Timestamp>,
    #[map(absent_since)]
    down: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    disabled: bool,
    rotating_since: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[map(~.into_iter().map(|(key, it)| (key, it.into())).collect())]
    differences: BTreeMap<SettingKey, Difference>,
}

#[derive(Serialize, Deserialize, o2o)]
#[serde(rename_all = "snake_case")]
#[map_owned(model::Difference)]
enum Difference {
    Set(Digest),
    Unsettled { since: Timestamp },
    Removed,
    Stripped,
}

#[derive(Serialize, Deserialize, o2o)]
#[map_owned(state::Deletion)]
pub struct Deletion {
    stamp: Timestamp,
    undone: Option<Timestamp>,
}

#[derive(Serialize, Deserialize, o2o)]
#[map_owned(state::Lease)]
pub struct Lease {
    worker: WorkerId,
    taken: Timestamp,
    until: Timestamp,
}

#[derive(Serialize, Deserialize, o2o)]
#[map_owned(state::OutboxEntry)]
pub struct Owed {
    #[map(~.into())]
    channel: Channel,
    entry: HistoryEntry,
    #[map(~.map(Into::into))]
    claim: Option<Lease>,
    failures: u32,
}

#[derive(Serialize, Deserialize, o2o)]
#[serde(rename_all = "snake_case")]
#[map_owned(state::Channel)]
enum Channel {
    Notice,
    Digest,
    DeadLetter,
}
