//! What the sweeps of a store have covered. It is stored as it is written here.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Digest, SafeText, SecretId};

/// The ledger is trusted for at least this long after a sweep.
const TRUSTED_FOR: SignedDuration = SignedDuration::from_hours(24);
const INTERVALS_KEPT: usize = 9;

/// A sweep does not write a record that agrees with its listing. So such a secret was last seen
/// when the last finished sweep began.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    pub swept: Option<Timestamp>,
    pub period: SignedDuration,
    /// The periods in which that sweep ran out of time, in a store whose quota can make it do so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub took: Option<SignedDuration>,
    /// What that sweep could not list, by the prefix of its names.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub gaps: BTreeMap<String, Gap>,
    /// When every secret's encryption key was last checked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keys_checked: Option<Timestamp>,
    /// The encryption keys that cannot be used, as secrets name them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unusable_keys: BTreeMap<String, UnusableKey>,
    /// The seconds between the latest finished sweeps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub intervals: Vec<i64>,
    /// Set by the sweep that finds the ledger too old, and cleared by `resume`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old_ledger: Option<OldLedger>,
    /// When `resume` last said that an old ledger can be trusted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trusted: Option<Timestamp>,
    /// Whether escrow may have been older than this ledger at its first sweep.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replaced_a_ledger: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OldLedger {
    /// When the last sweep before the long interval began.
    pub swept: Timestamp,
    pub announced: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnusableKey {
    /// That of the setting that names the key.
    pub digest: Digest,
    /// What is wrong with it, and how to save it.
    pub cause: SafeText,
    pub announced: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub cause: SafeText,
    /// When the last sweep that did list it began.
    pub swept: Option<Timestamp>,
}

impl Coverage {
    /// How long a check's result stays valid.
    pub fn max_age(&self) -> SignedDuration {
        (self.period + self.took.unwrap_or_default()) * 3
    }

    /// Records a sweep that reached the end of the listing, with the causes of its gaps.
    pub fn advance(&mut self, began: Timestamp, gaps: BTreeMap<String, SafeText>) {
        let gap = |(prefix, cause)| {
            let swept = self.gaps.get(&prefix).map_or(self.swept, |old| old.swept);
            (prefix, Gap { cause, swept })
        };
        self.gaps = gaps.into_iter().map(gap).collect();
        self.intervals.extend(self.swept.map(|last| began.duration_since(last).as_secs()));
        self.intervals.drain(..self.intervals.len().saturating_sub(INTERVALS_KEPT));
        self.swept = Some(began);
    }

    /// The time of its last sweep, if the ledger is so old that it may be a backup that was put
    /// back. It may then have forgotten a retirement or a new value.
    pub fn too_old(&self, now: Timestamp) -> Option<Timestamp> {
        if let Some(old) = self.old_ledger {
            return Some(old.swept);
        }
        let age = now.duration_since(self.swept.max(self.trusted)?);
        self.swept.filter(|_| age > TRUSTED_FOR && age / 3 > self.usual_interval())
    }

    /// Whether anything suggests that escrow holds secrets that the ledger does not know of.
    pub fn may_lack_records(&self, now: Timestamp) -> bool {
        self.swept.is_none()
            || self.replaced_a_ledger
            || self.trusted.or(self.too_old(now)).is_some()
    }

    /// A schedule that starts `run --once` need not say how often it does, so this is measured too.
    fn usual_interval(&self) -> SignedDuration {
        let mut sorted = self.intervals.clone();
        sorted.sort_unstable();
        let median = sorted.get(sorted.len() / 2).copied().unwrap_or(0);
        self.period.max(SignedDuration::from_secs(median))
    }

    /// Ends the hold on an old ledger, if there is one.
    pub fn trust(&mut self, now: Timestamp) {
        if self.too_old(now).is_some() {
            (self.old_ledger, self.trusted) = (None, Some(now));
        }
    }

    pub(crate) fn gap(&self, secret: &SecretId) -> Option<&Gap> {
        self.gaps.iter().find_map(|(start, gap)| secret.as_str().starts_with(start).then_some(gap))
    }
}

impl Default for Coverage {
    fn default() -> Self {
        let (swept, gaps, keys_checked, unusable_keys) = Default::default();
        let (intervals, old_ledger, trusted, replaced_a_ledger) = Default::default();
        let period = SignedDuration::from_mins(5);
        Self {
            swept,
            period,
            took: None,
            gaps,
            keys_checked,
            unusable_keys,
            intervals,
            old_ledger,
            trusted,
            replaced_a_ledger,
        }
    }
}
