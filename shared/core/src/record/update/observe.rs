//! Recording an observation. It is done once in each step, before anything is decided.

use jiff::{SignedDuration, Timestamp};

use crate::config::Policy;
use crate::model::{
    Baseline, Fault, FaultKind, Identity, IdentitySource, LastObserved, NotFound, NumberedVersion,
    Observation, RESTORING_TAG, RecoveryTime, RecreatedIdentity, SecretMetadata, SettingKey,
    SettingsBelongTo, SnapshotRef,
};
use crate::record::Record;
use crate::state::{
    Deletion, Drift, FollowedChange, Incident, Intent, Known, ParkReason, RecordState,
    RecoveryKind, SeenLive, Trigger, Write,
};

/// The fight guard counts the repairs within this time.
const FIGHT_WINDOW: SignedDuration = SignedDuration::from_hours(1);
/// For this long after a deletion or a recovery, a read may not show it yet.
pub(crate) const READ_LAG: SignedDuration = SignedDuration::from_mins(1);
/// For this long after a numbered secret is created or deleted, a read may not show that.
const PRESENCE_LAG: SignedDuration = SignedDuration::from_secs(40);
/// An older read is believed after this long, because a person can restore an older backup.
const LONGEST_READ_LAG: SignedDuration = SignedDuration::from_mins(5);

/// An observation that has been recorded. Planning and applying a step both need one.
#[derive(Debug)]
pub struct Observed<'a> {
    /// An error says why the observation was rejected, in which case the record is unchanged.
    pub(crate) seen: Result<&'a Observation, Fault>,
    pub(crate) now: Timestamp,
    /// These two describe the record before the observation.
    pub(super) was_retired: bool,
    pub(super) previous_identity: Option<Identity>,
}

impl Record {
    pub fn observe<'a>(
        &mut self,
        policy: &Policy,
        seen: &'a Observation,
        now: Timestamp,
    ) -> Observed<'a> {
        let was_retired = self.is_retired();
        let previous_identity = self.last_observed().map(|last| last.identity.clone());
        let seen = self.reject_observation(policy, seen, now).map_or(Ok(seen), Err);
        if let Ok(seen) = seen {
            self.update_observed(policy, seen, now);
        }
        Observed { seen, now, was_retired, previous_identity }
    }

    fn reject_observation(
        &self,
        policy: &Policy,
        seen: &Observation,
        now: Timestamp,
    ) -> Option<Fault> {
        let known = self.last_observed().and_then(|last| last.changed);
        let known = known.filter(|at| now.duration_since(*at).abs() < LONGEST_READ_LAG);
        let older = seen.secret().and_then(|it| it.changed).is_some_and(|at| Some(at) < known);
        let why = match (seen, self.checks.last_deletion) {
            (Observation::Unreadable(fault), _) => return Some(fault.clone()),
            (Observation::InTransition, _) => "the store is still changing the secret",
            // Stamps may have whole seconds, so a second deletion can have the same one. It is
            // believed once no read could lag so far.
            (
                Observation::Recoverable { stamp, .. },
                Some(Deletion { stamp: known, undone: Some(at) }),
            ) if *stamp == Some(known) && now < at + READ_LAG => {
                "the store still shows a deletion that has been undone"
            }
            (Observation::Live(secret), _) if self.is_from_before_it_was_gone(secret, now) => {
                "the store shows the secret as it was before it was deleted"
            }
            _ if (older || self.lacks_last_version(seen, known))
                && !self.is_own_restored_backup(policy, seen) =>
            {
                "the store shows the secret as it was before its last known change"
            }
            _ => return None,
        };
        Some(Fault::new(FaultKind::Waiting, why))
    }

    /// A numbered version that was not seen in time would be taken for someone else's secret. If the
    /// read that said "gone" was the stale one, this version still shows after the lag.
    fn is_from_before_it_was_gone(&self, secret: &SecretMetadata, now: Timestamp) -> bool {
        let reported = self.reported.as_ref().filter(|(drift, _)| *drift == Drift::Purged);
        // This is when the read began. A version that was made during it can be a new secret's.
        let gone = self.incident().and_then(|it| it.gone_since.and(it.down_since));
        let gone = gone.or(reported.map(|(_, at)| *at));
        let is_stale =
            |(shown, gone): (NumberedVersion, _)| shown.made < gone && now < gone + PRESENCE_LAG;
        self.is_replacement(secret) && secret.numbered().zip(gone).is_some_and(is_stale)
    }

    /// Two versions can have the same time. No secret is replaced without a change of that time.
    fn lacks_last_version(&self, seen: &Observation, changed: Option<Timestamp>) -> bool {
        seen.secret().zip(self.last_observed()).is_some_and(|(secret, last)| {
            matches!(secret.identity_source, IdentitySource::Versions { .. })
                && changed.is_some()
                && secret.changed == changed
                && secret.identity != last.identity
        })
    }

    /// A backup comes back with the times that it had.
    fn is_own_restored_backup(&self, policy: &Policy, seen: &Observation) -> bool {
        let version = self.baseline().map(|baseline| &baseline.version);
        policy.store.recreated_identity == RecreatedIdentity::Unchanged
            && self.is_recreating()
            && matches!(seen, Observation::Live(live) if version == Some(&live.version))
    }

    fn update_observed(&mut self, policy: &Policy, seen: &Observation, now: Timestamp) {
        self.resume_recreation(seen, now);
        self.checks.last = Some(now);
        self.recent_repairs.retain(|at| now.duration_since(*at) < FIGHT_WINDOW);
        self.attribution.recent_authors.retain(|(at, _)| now.duration_since(*at) < FIGHT_WINDOW);
        self.followed.retain(|it| now < it.followed + FollowedChange::REMEMBERED);
        let is_gone = self.is_retired() && *seen == Observation::Gone;
        self.retention.gone_since = is_gone.then(|| self.retention.gone_since.unwrap_or(now));
        if let Observation::Live(secret) = seen {
            self.observe_live(policy, seen, secret, now);
        } else {
            self.observe_absent(policy, seen, now);
        }
        if let Some(last) = self.last_observed().filter(|_| seen.secret().is_some()) {
            let is_shown = |at| last.is_after(at) || at + READ_LAG < now;
            self.selected.tag_event = self.selected.tag_event.filter(|(at, _)| !is_shown(*at));
        }
    }

    /// Leaving the scope ended the incident. Only the tag now shows that the create took effect.
    fn resume_recreation(&mut self, seen: &Observation, now: Timestamp) {
        if let RecordState::Retired { at, .. } = self.state
            && seen.secret().is_some_and(|it| self.is_own_creation(it) && self.is_replacement(it))
        {
            let intent = Some(Intent { write: Write::Recreate, accepted: None });
            let incident =
                Incident { intent, down_since: Some(at), ..Incident::open(now, Trigger::Policy) };
            self.set_repairing(incident, now);
        }
    }

    fn observe_live(
        &mut self,
        policy: &Policy,
        seen: &Observation,
        secret: &SecretMetadata,
        now: Timestamp,
    ) {
        if let Some(deletion) = &mut self.checks.last_deletion {
            deletion.undone.get_or_insert(now);
        }
        if self.baseline().is_none() {
            let mut first = SeenLive::from(secret);
            first.last = self.last_observed().cloned().unwrap_or(first.last);
            self.known = Known::SeenLive(first.into());
        }
        self.adopt_identity(secret);
        self.update_last_observed(policy, seen, now);
        self.confirm_write(policy, secret);
        let finished = self.is_unfinished(secret)
            && secret.version.is_some()
            && !secret.tags.contains_key(RESTORING_TAG)
            && !self.stripped().contains(&SettingKey::Policy);
        self.known.live_mut().into_iter().for_each(|live| live.unfinished &= !finished);
        self.reported.take_if(|(drift, _)| *drift == Drift::DeletedOutOfScope);
        if let Some(request) = self.state.incident_mut().and_then(Incident::request_mut) {
            request.seen_live = true;
        }
    }

    fn observe_absent(&mut self, policy: &Policy, seen: &Observation, now: Timestamp) {
        if let Observation::Recoverable { secret, stamp } = seen {
            if policy.store.recovery_time == RecoveryTime::NotRecorded {
                self.checks.last_deletion = stamp.map(|stamp| Deletion { stamp, undone: None });
            }
            // It may be one that undrift has just re-created.
            self.adopt_identity(secret);
        }
        if self.restore_request().is_some_and(|request| request.seen_live) {
            self.end_restore_request(now);
        }
        // It was parked as lost because a slow deletion looked like a purge.
        let not_lost = seen.secret().is_some()
            && self.parked().is_some_and(|it| it.cause.reason == ParkReason::Lost);
        if let Some(old) = self.incident().filter(|it| it.is_about_live_secret() || not_lost) {
            // The new incident's notice also covers what the old one repaired.
            let trigger = old.request().cloned().map_or(Trigger::Policy, Trigger::Restore);
            let new =
                Incident { progress: old.progress.carried_over(), ..Incident::open(now, trigger) };
            self.recent_repairs.extend(new.progress.recovery.as_ref().map(|_| now));
            self.set_repairing(new, now);
        } else if let RecordState::Repairing(incident) = &mut self.state
            && let Some(Intent { write: Write::Recover { stamp: undone, .. }, accepted: Some(at) }) =
                incident.intent
            && matches!(seen, Observation::Recoverable { stamp, .. } if *stamp != undone)
        {
            // The recovery worked, and the secret was deleted again before it was seen live.
            incident.intent = None;
            self.recent_repairs.push(at);
        }
        self.update_last_observed(policy, seen, now);
    }

    /// Gives the baseline a new identity if undrift created that secret, or `restore` is to
    /// overwrite it. undrift's own has the baseline's version id, or is tagged with it.
    fn adopt_identity(&mut self, secret: &SecretMetadata) {
        let recreating = self.is_recreating();
        let (Some(live), Some(incident)) = (self.known.live_mut(), self.state.incident_mut())
        else {
            return;
        };
        let baseline = &mut live.baseline;
        if baseline.identity == secret.identity {
            return;
        }
        let version = baseline.version.as_ref();
        let tagged = secret.is_restoring(version);
        let ours = recreating && (tagged || version.is_some_and(|it| secret.versions.contains(it)));
        if let Some(recovery) = recreation(baseline).filter(|_| ours) {
            incident.progress.recovery = Some(recovery);
            incident.progress.writes += 1;
            incident.intent = None;
            // The whole snapshot is put back, even settings that the old secret had lost.
            (baseline.identity, live.unfinished) = (secret.identity.clone(), tagged);
            live.last = secret.into();
        } else if incident
            .request()
            .is_some_and(|it| it.overwrite.as_ref() == Some(&secret.identity))
        {
            (baseline.identity, live.unfinished) = (secret.identity.clone(), false);
        }
    }

    pub(super) fn update_last_observed(
        &mut self,
        policy: &Policy,
        seen: &Observation,
        now: Timestamp,
    ) {
        let is_live = matches!(seen, Observation::Live(_));
        // While one of undrift's writes may have brought it back, it may also get a new version.
        let down = policy.store.not_found == NotFound::MayBeTemporary
            && self.intent().is_none()
            && !is_live;
        let absent_since =
            down.then(|| self.last_observed().and_then(|it| it.absent_since).unwrap_or(now));
        let Some(secret) = seen.secret() else {
            let can_compare = self.snapshot().is_some_and(|it| it.has_value);
            if let Some(last) = self.known.last_mut() {
                last.absent_since = absent_since;
                // The read may be from before it was created. Its value then has to show which it is.
                if let Some(it) = &mut last.numbered {
                    it.gone |= !can_compare || it.stored.made + PRESENCE_LAG <= now;
                }
            }
            return;
        };
        // If deletions are only reported, a setting lost with one is an ordinary removal.
        let repairs =
            |it: &Incident| it.down_since.is_some() && (!self.selected.watched || it.has_written());
        let was_deleted = self.seen_live().is_some_and(|it| it.unfinished)
            || self.incident().is_some_and(repairs);
        let same = self.last_observed().filter(|last| last.identity == secret.identity);
        let began = secret.changed.map_or(now, |changed| changed.min(now));
        let rotating_since =
            secret.rotating.then(|| same.and_then(|it| it.rotating_since).unwrap_or(began));
        let before = same.map(|last| last.differences.clone()).unwrap_or_default();
        let (mut new, recreating) =
            (LastObserved { absent_since, rotating_since, ..secret.into() }, self.is_recreating());
        // No value of a retired secret is read, so a higher number may be another secret's. The last
        // version that was recognised is kept, to tell the two apart if protection resumes.
        if let Some(known) = same.and_then(|it| it.numbered.as_ref()).filter(|_| self.is_retired())
            && secret.numbered().is_some_and(|it| known.stored.number < it.number)
        {
            new.numbered = Some(known.clone());
        }
        let Some(SeenLive { baseline, last, .. }) = self.known.live_mut() else {
            self.known = Known::OnlyDeleted(new);
            return;
        };
        let same_version = baseline.version == secret.version;
        if baseline.identity == secret.identity && is_live {
            // A secret made from the snapshot matches it, however out of date the snapshot is.
            if let Some(snapshot) =
                baseline.snapshot.as_mut().filter(|_| same_version && !recreating)
            {
                snapshot.current = now;
            }
            // Where each version has its own settings, a newer one did not lose the baseline's.
            let shares_settings =
                same_version || policy.store.settings_belong_to == SettingsBelongTo::Secret;
            let was_deleted = was_deleted && shares_settings;
            new.differences =
                baseline.compare(secret, &before, was_deleted, policy.config.settle, now);
        } else if baseline.identity == secret.identity {
            new.differences = before;
        }
        *last = new;
    }

    /// A write is done when a read shows it, not when its call returns.
    fn confirm_write(&mut self, policy: &Policy, live: &SecretMetadata) {
        let (RecordState::Repairing(incident), Known::SeenLive(known)) =
            (&mut self.state, &self.known)
        else {
            return;
        };
        let (Some(intent), progress) = (&incident.intent, &mut incident.progress) else { return };
        match &intent.write {
            // If the store gives no unique id, it recovers whichever secret has the name.
            Write::Recover { identity, .. }
                if *identity == live.identity || live.identity_source != IdentitySource::Store =>
            {
                progress.recovery.get_or_insert(RecoveryKind::Recovered);
            }
            Write::Recreate
                if policy.store.recreated_identity == RecreatedIdentity::Unchanged
                    && known.baseline.identity == live.identity =>
            {
                progress.recovery = recreation(&known.baseline);
            }
            Write::Create(_) => progress.recovery = Some(RecoveryKind::Created),
            Write::Reapply(write) if write.identity == live.identity => {
                let is_back = |it: &&SettingKey| !known.last.differences.contains_key(it);
                let value_back = write.value && live.version == known.baseline.version;
                progress.put_back.extend(write.settings.iter().filter(is_back).cloned());
                progress.value |= value_back;
                if value_back != write.value || !write.settings.iter().all(|it| is_back(&it)) {
                    return;
                }
            }
            _ => return,
        }
        progress.writes += 1;
        incident.intent = None;
    }
}

fn recreation(from: &Baseline) -> Option<RecoveryKind> {
    let SnapshotRef { taken, current, .. } = *from.snapshot.as_ref()?;
    Some(RecoveryKind::Recreated { former: from.identity.clone(), taken, current })
}
