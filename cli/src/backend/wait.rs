//! Waiting for queued jobs to finish.

use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use undrift_core::{RedriveToken, SecretId};

use super::{Backend, Kind};
use crate::ui::terminal::{progress, show_remaining, spinner};

const FIRST_POLL: Duration = Duration::from_millis(100);
const LONGEST_POLL: Duration = Duration::from_secs(3);
const PROGRESS_EVERY: Duration = Duration::from_millis(500);
const STILL_RUNNING: &str =
    "the wait is over, and the work continues; if it makes no progress, run `undrift doctor`";

#[derive(Clone, Copy, Default)]
pub struct WaitFor<'a> {
    /// Empty for all secrets.
    pub among: &'a [SecretId],
    /// How many first checks have no job yet, and are not waited for.
    pub postponed: usize,
    /// The tokens of the parked secrets that the command has redriven.
    pub redriven: &'a [RedriveToken],
}

impl Backend {
    /// Returns when the work is done, when `wait` is over, or when nothing is due before then.
    pub async fn wait_for(&self, work: WaitFor<'_>, wait: SignedDuration) -> Result<()> {
        let WaitFor { among, postponed, redriven } = work;
        let (engine, bar) = (&self.engine, spinner("checking and repairing"));
        let (deadline, mut reported, mut polls) = (engine.now() + wait, None, Polls::default());
        loop {
            if let (Kind::Embedded(embedded), true) = (&self.kind, self.is_worker()) {
                let show_progress = async {
                    loop {
                        tokio::time::sleep(PROGRESS_EVERY).await;
                        if let Ok(count) = embedded.state.due_jobs() {
                            show_remaining(&bar, count as usize);
                        }
                    }
                };
                tokio::select! {
                    finished = self.run_jobs(Some(deadline)) => finished?,
                    () = show_progress => {}
                }
                let left = embedded.state.due_jobs()?;
                if left > 0 && deadline <= engine.now() {
                    progress(format!(
                        "the wait is over, and {left} jobs are left for the next run"
                    ));
                    return Ok(());
                }
            }
            let pending = engine.pending(among, redriven).await?;
            let Some(pending) = pending.filter(|it| it.count > postponed) else { return Ok(()) };
            let (now, count) = (engine.now(), pending.count);
            if deadline <= pending.next.max(now) {
                if pending.next <= now && !wait.is_zero() {
                    progress(STILL_RUNNING);
                }
                return Ok(());
            }
            show_remaining(&bar, count - postponed);
            let poll = polls.next(count - postponed, now);
            if bar.is_hidden() && poll > FIRST_POLL * 4 && reported.replace(count) != Some(count) {
                progress(format_args!("waiting for {count} unfinished"));
            }
            // Wake for the next attempt if that comes before the next poll.
            let next = Duration::try_from(pending.next.duration_since(now)).unwrap_or(poll);
            tokio::time::sleep(next.max(FIRST_POLL).min(poll)).await;
        }
    }
}

/// Each poll may scan the whole ledger, so the time between two doubles. It is shorter only if the
/// work would end sooner at the rate of the last two polls.
#[derive(Default)]
struct Polls {
    wait: Duration,
    last: Option<(usize, Timestamp)>,
}

impl Polls {
    fn next(&mut self, left: usize, now: Timestamp) -> Duration {
        let to_end = self.last.replace((left, now)).and_then(|(before, at)| {
            let finished = u32::try_from(before.saturating_sub(left)).ok()?;
            let for_each = now.duration_since(at).unsigned_abs().checked_div(finished)?;
            for_each.checked_mul(u32::try_from(left).ok()?)
        });
        let wait = (self.wait * 2).min(to_end.unwrap_or(Duration::MAX));
        self.wait = wait.clamp(FIRST_POLL, LONGEST_POLL);
        self.wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// When each poll is made, in milliseconds, up to the first that finds nothing left.
    fn polls(left_at: impl Fn(usize) -> usize) -> Vec<usize> {
        let (mut polls, mut times) = (Polls::default(), vec![0]);
        while let Some(&at) = times.last().filter(|at| left_at(**at) > 0) {
            let now = Timestamp::from_millisecond(at.try_into().unwrap()).unwrap();
            times.push(at + usize::try_from(polls.next(left_at(at), now).as_millis()).unwrap());
        }
        times
    }

    #[test]
    fn steady_work_is_seen_to_end_soon_after_it_does() {
        let times = polls(|at| 1000_usize.saturating_sub(at / 20));
        assert!(times.len() < 15 && times.ends_with(&[20_000]), "{times:?}");
    }

    #[test]
    fn it_backs_off_again_if_the_last_job_takes_long() {
        let times = polls(|at| 1000_usize.saturating_sub(at / 20).max(usize::from(at < 60_000)));
        assert!(times.len() < 35, "{times:?}");
    }
}
