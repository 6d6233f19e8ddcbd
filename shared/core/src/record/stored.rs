//! Converting a record to and from its stored form. Reading corrects odd combinations of fields,
//! and never refuses them.

use super::Record;
use crate::format::v1::{self, Condition};
use crate::format::{self, FormatError, RECORD_VERSION};
use crate::model::{Baseline, LastObserved};
use crate::state::{
    Attribution, Checks, Copies, Event, HistoryEntry, Known, LatestSnapshot, RecordState,
    Retention, SeenLive, Selected, Verification,
};

impl Record {
    pub fn encode(&self) -> String {
        format::to_json(&v1::Record::from(self.clone()))
    }

    pub fn decode(text: &str) -> Result<Self, FormatError> {
        // A sweep reads every record, so the format is read by itself only to explain a failure.
        let stored = match serde_json::from_str::<v1::Record>(text) {
            Ok(stored) if stored.format <= RECORD_VERSION => stored,
            _ => format::decode_up_to(RECORD_VERSION, text)?,
        };
        let (format, mut record) = (stored.format, Self::from(stored));
        if format < 2 {
            record.fill_in_from_history();
            if let RecordState::Retired { at, .. } = record.state {
                record.update_marker(at);
            }
        }
        Ok(record)
    }

    /// For a sweep, which never saves what it has read.
    pub fn keep_only_what_is_planned_from(&mut self) {
        (self.history, self.outbox) = (Vec::new(), Vec::new());
    }

    /// Format 1 kept these only in the history.
    fn fill_in_from_history(&mut self) {
        for HistoryEntry { at, event, .. } in &self.history {
            match (event, &mut self.reported) {
                (Event::Deleted { by }, _) => self.attribution.add_deletion(by, *at),
                (Event::Drifted { .. }, Some((_, reported_at))) => *reported_at = *at,
                _ => {}
            }
            if let Some(by) = event.repair().and_then(|repair| repair.by.as_ref()) {
                self.attribution.add_author(by, *at);
            }
        }
    }
}

impl From<v1::Record> for Record {
    fn from(it: v1::Record) -> Self {
        let or_last_entry =
            |at: Option<_>| at.or(it.history.last().map(|last| last.at)).unwrap_or_default();
        let state = match it.condition {
            Condition::Untracked => RecordState::Untracked,
            Condition::Unchecked => {
                RecordState::Unchecked { since: or_last_entry(it.unchecked_since) }
            }
            Condition::Healthy => RecordState::Healthy,
            Condition::Drifted(drift) => RecordState::Drifted(drift),
            Condition::Repairing(incident) => RecordState::Repairing(Box::new((*incident).into())),
            Condition::Parked(parked) => RecordState::Parked(Box::new((*parked).into())),
            Condition::Retired(why) => {
                RecordState::Retired { why, at: or_last_entry(it.retired_at) }
            }
        };
        let known = match (it.baseline.map(Into::<Baseline>::into), it.sight.map(Into::into)) {
            (None, last) => last.map_or(Known::Nothing, Known::OnlyDeleted),
            (Some(baseline), last) => {
                let last = last.unwrap_or_else(|| {
                    LastObserved::of(&baseline.identity, baseline.version.as_ref())
                });
                let (unfinished, extras) = (it.unfinished, it.extras);
                Known::SeenLive(Box::new(SeenLive { baseline, last, unfinished, extras }))
            }
        };
        let v1::Record { tags, own_tags, watched, off_ignored, tag_event, .. } = it;
        let v1::Record { deleted_by, changed_by, deletion_events, recent_authors, .. } = it;
        let v1::Record { superseded, forgotten, without_value, earlier_value, .. } = it;
        Self {
            secret: it.secret,
            earlier_retirement: it
                .retired_at
                .filter(|_| !matches!(state, RecordState::Retired { .. })),
            state,
            known,
            selected: Selected { tags, own_tags, watched, off_ignored, tag_event },
            checks: Checks {
                last: it.checked,
                stale_since: it.doubted,
                failed_while_retired: it.unread,
                last_deletion: it.deletion.map(Into::into),
            },
            attribution: Attribution { deleted_by, changed_by, deletion_events, recent_authors },
            retention: Retention {
                superseded,
                forgotten,
                without_value,
                earlier_value,
                latest: it.latest_snapshot.map(Into::into).unwrap_or_default(),
                in_use_until: it.in_use_until,
                gone_since: it.gone_since,
                discarded: it.discarded,
            },
            copies: it.copies.unwrap_or_default(),
            followed: it.followed.into_iter().map(Into::into).collect(),
            copied: it.copied.map(Into::into),
            verification: Verification {
                job: it.verify_job,
                failure: it.verify_failure,
                is_permanent: it.verify_failure_is_permanent,
            },
            archived: it.archived.unwrap_or(0),
            accepted: it.accepted,
            reported: it.reported.map(|drift| (drift, or_last_entry(it.reported_at))),
            lease: it.lease.map(Into::into),
            pause: it.pause,
            unparked_at: it.unparked,
            recent_repairs: it.repairs,
            recent_requests: it.requests,
            outbox: it.outbox.into_iter().map(Into::into).collect(),
            history: it.history,
        }
    }
}

impl From<Record> for v1::Record {
    fn from(it: Record) -> Self {
        let (retired_at, unchecked_since) = match it.state {
            RecordState::Retired { at, .. } => (Some(at), None),
            RecordState::Unchecked { since } => (it.earlier_retirement, Some(since)),
            _ => (it.earlier_retirement, None),
        };
        let (baseline, last, unfinished, extras) = match it.known {
            Known::Nothing => (None, None, false, [].into()),
            Known::OnlyDeleted(last) => (None, Some(last), false, [].into()),
            Known::SeenLive(it) => (Some(it.baseline), Some(it.last), it.unfinished, it.extras),
        };
        let (reported, reported_at) = it.reported.unzip();
        Self {
            format: RECORD_VERSION,
            secret: it.secret,
            condition: match it.state {
                RecordState::Untracked => Condition::Untracked,
                RecordState::Unchecked { .. } => Condition::Unchecked,
                RecordState::Healthy => Condition::Healthy,
                RecordState::Drifted(drift) => Condition::Drifted(drift),
                RecordState::Repairing(it) => Condition::Repairing(Box::new((*it).into())),
                RecordState::Parked(it) => Condition::Parked(Box::new((*it).into())),
                RecordState::Retired { why, .. } => Condition::Retired(why),
            },
            baseline: baseline.map(Into::into),
            sight: last.map(Into::into),
            accepted: it.accepted,
            reported,
            superseded: it.retention.superseded,
            retired_at,
            forgotten: it.retention.forgotten,
            unread: it.checks.failed_while_retired,
            deletion: it.checks.last_deletion.map(Into::into),
            watched: it.selected.watched,
            tags: it.selected.tags,
            checked: it.checks.last,
            doubted: it.checks.stale_since,
            lease: it.lease.map(Into::into),
            pause: it.pause,
            deleted_by: it.attribution.deleted_by,
            changed_by: it.attribution.changed_by,
            repairs: it.recent_repairs,
            outbox: it.outbox.into_iter().map(Into::into).collect(),
            history: it.history,
            own_tags: it.selected.own_tags,
            tag_event: it.selected.tag_event,
            off_ignored: it.selected.off_ignored,
            unfinished,
            extras,
            without_value: it.retention.without_value,
            earlier_value: it.retention.earlier_value,
            unparked: it.unparked_at,
            unchecked_since,
            reported_at,
            deletion_events: it.attribution.deletion_events,
            recent_authors: it.attribution.recent_authors,
            requests: it.recent_requests,
            latest_snapshot: Some(it.retention.latest)
                .filter(|it| *it != LatestSnapshot::Baseline)
                .map(Into::into),
            in_use_until: it.retention.in_use_until,
            gone_since: it.retention.gone_since,
            discarded: it.retention.discarded,
            followed: it.followed.into_iter().map(Into::into).collect(),
            copied: it.copied.map(Into::into),
            copies: Some(it.copies).filter(|copies| *copies != Copies::default()),
            verify_job: it.verification.job,
            verify_failure_is_permanent: it.verification.is_permanent,
            verify_failure: it.verification.failure,
            archived: Some(it.archived).filter(|number| *number > 0),
        }
    }
}
