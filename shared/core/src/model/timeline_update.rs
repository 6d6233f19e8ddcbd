//! Working out when the changes since a timeline's latest snapshot were made.

use jiff::{SignedDuration, Timestamp};

use super::{
    Content, SecretMetadata, SnapshotDetails, SnapshotId, SnapshotMeta, Timeline, TimelineEntry,
    Times, VersionId,
};

/// The most versions between two reads that get a snapshot.
const MOST_MISSED: usize = 25;
/// A read can show the previous version for this long after a new one is made.
const READ_LAG: SignedDuration = SignedDuration::from_mins(1);
/// Two of a store's times that are this close are of the same change.
const SAME_CHANGE: SignedDuration = SignedDuration::from_secs(1);

/// A version that the store still has, and that may have been current.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredVersion {
    pub id: VersionId,
    pub made: Timestamp,
    /// Whether the store says that it was current just before the current one.
    pub is_previous: bool,
}

/// What earlier direct reads showed, by undrift's clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct EarlierReads {
    /// The last, if it found the settings of the latest snapshot.
    pub last: Option<Timestamp>,
    /// The last that found the timeline's latest version current.
    pub version_current: Option<Timestamp>,
}

/// What is known about a secret that may have changed since its latest snapshot.
pub struct Changes<'a> {
    pub secret: &'a SecretMetadata,
    pub content: Content,
    /// `None` if they were not listed.
    pub versions: Option<Vec<StoredVersion>>,
    pub earlier: EarlierReads,
    pub now: Timestamp,
}

/// A version that came and went since the latest snapshot.
pub struct MissedVersion {
    pub id: VersionId,
    /// When it became current. Absent if it never did, or stopped being so at an unknown time.
    pub since: Option<Timestamp>,
}

impl Changes<'_> {
    fn listed(&self) -> &[StoredVersion] {
        self.versions.as_deref().unwrap_or_default()
    }

    /// Whether a numbered version is the current one, or was read and had the latest entry's value.
    fn has_another_id(&self, version: &StoredVersion) -> bool {
        self.secret.numbered().is_some_and(|current| {
            current.id() == version.id
                || self.earlier.version_current >= Some(version.made + READ_LAG)
        })
    }

    /// When the current version was made.
    fn made(&self) -> Option<Timestamp> {
        let own = self.listed().iter().find(|it| Some(&it.id) == self.content.version.as_ref());
        self.secret.identity_source.made().or(own.map(|it| it.made))
    }
}

impl Timeline {
    /// Whether the store's list of versions could add a version or a time.
    pub fn needs_versions(&self, secret: &SecretMetadata) -> bool {
        match self.latest() {
            None => secret.versions.len() > 1 && secret.identity_source.made().is_none(),
            Some(last) => {
                last.meta.version != secret.version
                    || secret.versions.iter().any(|it| !self.has_version(it))
            }
        }
    }

    /// Oldest first.
    pub fn missed(&self, changes: &Changes<'_>) -> Vec<MissedVersion> {
        let latest = self.latest().and_then(|it| it.meta.version.as_ref());
        // The latest snapshot's version was current again after all of them.
        let rolled_back =
            changes.listed().iter().any(|it| it.is_previous && Some(&it.id) == latest);
        let mut missed: Vec<_> =
            self.without_entry(changes).filter(|it| !self.has_version(&it.id)).collect();
        missed.sort_by_key(|it| it.made);
        let describe = |it: &StoredVersion| {
            let replaced_it = changes.earlier.version_current < Some(it.made + READ_LAG);
            MissedVersion {
                id: it.id.clone(),
                since: (replaced_it && !rolled_back).then_some(it.made),
            }
        };
        missed.into_iter().take(MOST_MISSED).map(describe).collect()
    }

    /// The other versions that were made since the latest entry's became current.
    fn without_entry<'a>(
        &self,
        changes: &'a Changes<'_>,
    ) -> impl Iterator<Item = &'a StoredVersion> {
        let latest = self.latest();
        let since = latest.map_or(Timestamp::MAX, |it| it.times.value_since);
        changes.listed().iter().filter(move |it| {
            since < it.made
                // It may have been made after the read.
                && changes.secret.changed.is_none_or(|changed| it.made <= changed)
                && Some(&it.id) != changes.content.version.as_ref()
                && !changes.has_another_id(it)
                && Some(&it.id) != latest.and_then(|last| last.meta.version.as_ref())
        })
    }

    pub fn times_of_missed(&self, version: &MissedVersion) -> Option<Times> {
        let previous = self.latest().map(|it| it.meta.id);
        Some(Times { value_since: version.since?, previous, ..Times::default() })
    }

    /// The times for a snapshot of the secret as it is. Call it after adding the missed versions.
    pub fn times_of_current(&self, changes: &Changes<'_>) -> Times {
        let Changes { secret, content, earlier, now, .. } = changes;
        let Some(last) = self.latest() else { return first_times(changes) };
        // A store may not update its time for every change, and a restored backup has its old times.
        let last_change = secret.changed.filter(|at| last.times.since() < *at).unwrap_or(*now);
        let last_change = last_change.max(last.times.since());
        let new_value = last.meta.version != content.version;
        // A version may be made long before it becomes current, or become current a second time.
        let made = changes.made().filter(|made| {
            last.times.value_since < *made && earlier.version_current < Some(*made + READ_LAG)
        });
        let value_since =
            if new_value { made.unwrap_or(last_change) } else { last.times.value_since };
        // The two times come from different calls, and a version's can be the later one.
        let last_change = last_change.max(value_since);

        let known = self.entries.iter().rfind(|it| it.times.settings_since.is_some());
        let unchanged = known.filter(|it| it.settings.as_ref() == Some(&content.settings));
        let settings_since = unchanged.map_or(Some(last_change), |it| it.times.settings_since);

        // Each of these is a time after which the secret may not have been as the entries say.
        let last_read = earlier.last.filter(|at| *at < last_change).unwrap_or(last.times.since());
        let unlisted = new_value && changes.versions.is_none();
        let may_be_staged = new_value && secret.identity_source.made().is_none();
        let doubts = [
            (unchanged.is_none() || unlisted).then_some(last_read),
            self.without_entry(changes).map(|it| it.made).min(),
            (may_be_staged && value_since + SAME_CHANGE < last_change).then_some(value_since),
        ];
        let unknown = doubts.into_iter().flatten().min().map(|from| (from, last_change));
        Times { value_since, settings_since, unknown, created: None, previous: Some(last.meta.id) }
    }

    /// For a preview: adds the entries that the next snapshots will have. They are no snapshots.
    pub fn assume_snapshots(&mut self, changes: &Changes<'_>) {
        let entry = |version, settings, times| TimelineEntry {
            meta: SnapshotMeta { id: SnapshotId(0), version, stored: changes.now },
            settings,
            has_value: false,
            has_details: true,
            times,
        };
        for version in self.missed(changes) {
            let times = self.times_of_missed(&version);
            self.entries.extend(times.map(|times| entry(Some(version.id), None, times)));
        }
        let Content { version, settings } = changes.content.clone();
        self.entries.push(entry(version, Some(settings), self.times_of_current(changes)));
    }
}

fn first_times(changes: &Changes<'_>) -> Times {
    let (secret, last_change) = (changes.secret, changes.secret.changed.unwrap_or(changes.now));
    let is_newest = |made: &Timestamp| changes.listed().iter().all(|it| it.made <= *made);
    let only_version = secret.created.filter(|_| secret.versions.len() == 1);
    let value_since = changes.made().filter(is_newest).or(only_version).unwrap_or(last_change);
    let (settings_since, created) = (Some(last_change.max(value_since)), secret.created);
    Times { value_since, settings_since, created, ..Times::default() }
}

/// What a worker added to a timeline.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TimelineUpdate {
    /// The snapshot of the secret as it was read.
    pub latest: Option<SnapshotId>,
    /// When the first of the changes was made.
    pub first_change: Option<Timestamp>,
    /// The new snapshots that are not the baseline's.
    pub added: Vec<AddedSnapshot>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AddedSnapshot {
    pub id: SnapshotId,
    pub has_value: bool,
    /// Its version, if no earlier snapshot has that.
    pub new_version: Option<VersionId>,
    pub since: Option<Timestamp>,
}

impl TimelineUpdate {
    /// Records a snapshot that is not the baseline's. Call it before [`Timeline::push`].
    pub fn add(&mut self, timeline: &Timeline, meta: &SnapshotMeta, details: &SnapshotDetails) {
        self.added.push(AddedSnapshot {
            id: meta.id,
            has_value: details.has_value,
            new_version: meta.version.clone().filter(|it| !timeline.has_version(it)),
            since: details.times.map(|it| it.value_since),
        });
    }

    /// Records when the change in a new snapshot was made. Call it before [`Timeline::push`].
    pub fn note_change(&mut self, timeline: &Timeline, times: &Times) {
        let Some(last) = timeline.latest() else { return };
        let new_value = last.times.value_since < times.value_since;
        self.first_change.get_or_insert(if new_value { times.value_since } else { times.since() });
    }
}
