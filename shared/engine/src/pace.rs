//! Spacing writes, so that a flood of repairs leaves quota for the owner's applications.
//!
//! Each process takes a fixed share of the ceiling, so keeping to it costs no call.

use std::sync::PoisonError;

use jiff::SignedDuration;
use undrift_core::{Aspect, Config, Fault, FaultKind, Write};

use crate::Engine;

/// A process that has been idle may catch up by this much, which covers the calls between two
/// batches.
const SLACK: SignedDuration = SignedDuration::from_millis(300);
/// A job whose turn is further off gives up its lease, and comes back.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_secs(20);

impl Engine {
    pub(crate) async fn await_turn(&self, write: &Write, config: &Config) -> Result<(), Fault> {
        let spacing = SignedDuration::from_secs(self.host.workers.into())
            / config.max_writes_per_second.cast_signed();
        let wait = {
            let (mut next, now) =
                (self.next_write.lock().unwrap_or_else(PoisonError::into_inner), self.now());
            let turn = next.max(now - SLACK);
            let wait = turn.duration_since(now);
            if wait > LONGEST_WAIT {
                let why = "it waits its turn under `max_writes_per_second`";
                return Err(Fault {
                    retry_after: Some(wait),
                    ..Fault::new(FaultKind::Waiting, why)
                });
            }
            *next = turn + spacing * calls(write);
            wait
        };
        if wait.is_positive() {
            tokio::time::sleep(wait.unsigned_abs()).await;
        }
        Ok(())
    }
}

/// At most this many calls. Tags take one to remove and one to set.
fn calls(write: &Write) -> i32 {
    let Write::Reapply(parts) = write else { return 1 };
    let (tags, others): (Vec<_>, Vec<_>) =
        parts.aspects.iter().partition(|it| matches!(it, Aspect::Tag(_)));
    i32::try_from(tags.len().min(2) + others.len() + usize::from(parts.value)).unwrap_or(1)
}
