//! Spacing writes, so that many repairs at once still leave quota for the owner's applications.
//!
//! Each process takes a fixed share of the limit, so enforcing it needs no call.

use std::collections::BTreeSet;
use std::sync::PoisonError;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::time::{Instant, sleep_until};
use undrift_core::{Config, Fault, FaultKind, SettingKey, Write};

use crate::engine::Engine;
use crate::stores::RegisteredStore;

/// A process that has been idle may catch up by this much, which covers the calls between the writes
/// of two batches.
const SLACK: Duration = Duration::from_millis(600);
/// The jobs of a `restore` are already spaced in the queue, so most of a batch may write at once.
/// Otherwise, where calls are slow, the workers would fall behind the queue at every rate.
const TURNS_OF_SLACK_FOR_RESTORE: u32 = 7;
/// A job that would have to wait longer releases its lease, and comes back later.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_secs(20);
/// Reserved for the write itself, as a job that is cut short costs an attempt.
const TIME_TO_WRITE: SignedDuration = SignedDuration::from_secs(15);

impl Engine {
    pub(crate) async fn wait_to_write(
        &self,
        store: &RegisteredStore,
        write: &Write,
        is_queued_restore: bool,
        config: &Config,
        deadline: Timestamp,
    ) -> Result<(), Fault> {
        let spacing = Duration::from_secs(self.host.workers.into()) / config.max_writes_per_second;
        let slack =
            if is_queued_restore { SLACK.max(spacing * TURNS_OF_SLACK_FOR_RESTORE) } else { SLACK };
        let left = deadline.duration_since(self.now()) - TIME_TO_WRITE;
        let longest = left.clamp(SignedDuration::ZERO, LONGEST_WAIT).unsigned_abs();
        let now = Instant::now();
        let turn = {
            let mut next = self.next_write.lock().unwrap_or_else(PoisonError::into_inner);
            let turn = next.get(store.prefix()).copied().max(now.checked_sub(slack)).unwrap_or(now);
            if turn > now + longest {
                let why = "it waits its turn under `max_writes_per_second`";
                let retry_after = SignedDuration::try_from(turn - now).ok();
                return Err(Fault { retry_after, ..Fault::new(FaultKind::Paced, why) });
            }
            next.insert(store.prefix(), turn + spacing * calls(write));
            turn
        };
        if now < turn {
            sleep_until(turn).await;
        }
        Ok(())
    }
}

/// The most calls that a write can take. Tags take one to remove and one to set.
fn calls(write: &Write) -> u32 {
    let Write::Reapply(parts) = write else { return 1 };
    reapply_calls(&parts.settings, parts.value)
}

pub(crate) fn reapply_calls(settings: &BTreeSet<SettingKey>, value: bool) -> u32 {
    let (tags, others): (Vec<_>, Vec<_>) =
        settings.iter().partition(|it| matches!(it, SettingKey::Tag(_)));
    u32::try_from(tags.len().min(2) + others.len() + usize::from(value)).unwrap_or(1)
}
