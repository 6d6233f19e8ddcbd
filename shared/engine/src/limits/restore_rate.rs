//! Spacing the jobs of a `restore` of many secrets at the rate at which they can be written.
//!
//! Queued all at once, they would keep the repair of a new deletion waiting behind them.

use std::sync::PoisonError;

use jiff::SignedDuration;
use undrift_core::{Config, SecretId};

use crate::engine::Engine;

/// A queue may count a delay in whole seconds.
const SHORTEST_DELAY: SignedDuration = SignedDuration::from_secs(1);
/// They arrive a little more slowly than they can be done, so that they do not pile up.
const MARGIN: f64 = 1.04;

impl Engine {
    /// How long to delay the job of a restore that takes so many writes, if at all.
    pub(crate) fn restore_delay(
        &self,
        secret: &SecretId,
        writes: u32,
        config: &Config,
    ) -> Option<SignedDuration> {
        let (store, now) = (self.store(secret), self.now());
        let seconds = MARGIN * f64::from(writes.max(1)) / f64::from(config.max_writes_per_second);
        let spacing = SignedDuration::from_secs_f64(seconds).max(store.store.time_per_check());
        let mut all = self.next_restore.lock().unwrap_or_else(PoisonError::into_inner);
        let next = all.entry(store.prefix()).or_insert(now);
        let turn = now.max(*next);
        *next = turn + spacing;
        Some(turn.duration_since(now)).filter(|delay| SHORTEST_DELAY <= *delay)
    }
}
