//! Whether a sweep should queue a job for a record.

use jiff::{SignedDuration, Timestamp};

use crate::{Condition, Delay, Observation, Policy, Record, Retry, Step, plan};

const DAY: i64 = 24 * 60 * 60;

/// Why a record needs a job, most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// The listing disagrees with the record.
    Differs,
    /// It has never been read directly.
    Enrolment,
    /// Its daily check, which covers what a listing cannot show, has come round.
    Rolling,
}

impl Record {
    /// When the record calls for a job whatever the listing shows: a retry, a lapsed lease, a
    /// look at a parked secret, a doubt, or something to send.
    pub fn due(&self, retry: &Retry) -> Option<Timestamp> {
        let own = match &self.condition {
            Condition::Repairing(incident) => Some(match (self.lease, incident.next) {
                (Some(lease), _) => lease.until,
                (None, Some(next)) => next.at,
                (None, None) => incident.opened,
            }),
            Condition::Parked(parked) => Some(parked.looked + retry.max_delay),
            _ => self.doubted,
        };
        own.into_iter().chain(self.outbox_due()).min()
    }

    /// Whether a job should have come for the record more than `slack` ago.
    pub fn is_overdue(&self, retry: &Retry, slack: SignedDuration, now: Timestamp) -> bool {
        self.due(retry).is_some_and(|due| now.duration_since(due) > slack)
    }

    /// Runs the planner on what a listing shows. A listing can be stale or lack a name, so this
    /// only ever leads to a job, which reads the secret itself.
    pub fn need(&self, policy: &Policy, listed: &Observation, now: Timestamp) -> Option<Need> {
        let plan = plan(policy, self, listed, now);
        let same_baseline = plan.follow.is_none() || plan.follow == self.baseline;
        let same_tags = plan.selection.is_none_or(|selection| selection.tags == self.tags);
        let agrees = match (&self.condition, &plan.step, self.next()) {
            (Condition::Unchecked, Step::Healthy | Step::Report(_), _) => {
                return Some(Need::Enrolment);
            }
            // These two wait for their time, which `due` gives.
            (Condition::Parked(_), ..) => return None,
            (_, _, Some(next)) if next.why == Delay::Backoff => return None,
            (_, Step::Hold(pause), Some(next)) => {
                (next.why, next.at) == (Delay::Pause, pause.until)
            }
            (_, Step::Wait { .. }, Some(next)) => next.why == Delay::Grace,
            (Condition::Drifted(known), Step::Report(seen), _) => known == seen,
            (Condition::Healthy, Step::Healthy, _) | (_, Step::Stay, _) => true,
            _ => false,
        };
        if !(agrees && same_baseline && same_tags) {
            return Some(Need::Differs);
        }
        (self.is_settled() && self.missed_daily_slot(now)).then_some(Need::Rolling)
    }

    /// Marks a record that would otherwise go on showing a state that the listing contradicts.
    pub fn doubt(&mut self, now: Timestamp) {
        if self.is_settled() {
            self.doubted.get_or_insert(now);
        }
    }

    /// Whether the record states a finding that sweeps keep current.
    pub fn is_settled(&self) -> bool {
        matches!(self.condition, Condition::Healthy | Condition::Drifted(_))
    }

    /// Each secret has its own second of the day, so the daily checks are spread evenly.
    fn missed_daily_slot(&self, now: Timestamp) -> bool {
        let slot = self.secret.stable_hash().cast_signed().rem_euclid(DAY);
        let day = |at: Timestamp| (at.as_second() - slot).div_euclid(DAY);
        self.checked.is_none_or(|checked| day(checked) < day(now))
    }
}
