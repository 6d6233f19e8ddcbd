//! Waiting for queued jobs to finish.

use std::time::Duration;

use anyhow::Result;
use jiff::SignedDuration;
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
        let (deadline, mut poll, mut reported) = (engine.now() + wait, FIRST_POLL, None);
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
            if bar.is_hidden() && poll > FIRST_POLL * 4 && reported.replace(count) != Some(count) {
                progress(format_args!("waiting for {count} unfinished"));
            }
            // Wake for the next attempt if that comes before the next poll.
            let next = Duration::try_from(pending.next.duration_since(now)).unwrap_or(poll);
            tokio::time::sleep(next.max(FIRST_POLL).min(poll)).await;
            poll = (poll * 2).min(LONGEST_POLL);
        }
    }
}
