//! The state that the simulated services share: the clock, the faults, and a trace of every call.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use undrift_core::{Fault, FaultKind, Job, Nonce, Notice, SecretId};
use undrift_engine::ports::{Clock, Metric, Metrics, Notifier, Ports};

use crate::broker::Broker;
use crate::escrow::Deposits;
use crate::ledger::Documents;
use crate::secrets::Secrets;
use crate::store::Sealed;
use crate::{Call, Effect, Trouble};

const START: Timestamp = Timestamp::constant(1_767_582_000, 0);
/// Each way, so that concurrent workers interleave.
const LATENCY: Duration = Duration::from_millis(5);

/// One line of the trace.
#[derive(Clone, Debug)]
pub enum Happening {
    Call { call: Call, secret: Option<SecretId>, fault: Option<Fault> },
    Notice(Notice),
    Metric(Metric, usize),
}

/// Whose secret store is simulated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manner {
    Aws,
    Azure,
}

pub struct Cloud {
    pub manner: Manner,
    epoch: Instant,
    state: Mutex<State>,
    pub(crate) crashed: Notify,
}

pub(crate) struct State {
    pub secrets: Secrets,
    pub sealed: BTreeMap<Vec<u8>, Sealed>,
    pub deposits: Deposits,
    pub documents: Documents,
    pub broker: Broker,
    pub random: fastrand::Rng,
    troubles: Vec<Trouble>,
    /// How many more halves of calls pass before the caller dies.
    crash_in: Option<usize>,
    trace: Vec<(Timestamp, Happening)>,
}

impl Cloud {
    /// One seed gives one history.
    pub fn new(manner: Manner, seed: u64) -> Arc<Self> {
        let state = State {
            secrets: Secrets::default(),
            sealed: BTreeMap::new(),
            deposits: Deposits::new(),
            documents: Documents::default(),
            broker: Broker::default(),
            random: fastrand::Rng::with_seed(seed),
            troubles: Vec::new(),
            crash_in: None,
            trace: Vec::new(),
        };
        Arc::new(Self {
            manner,
            epoch: Instant::now(),
            state: Mutex::new(state),
            crashed: Notify::new(),
        })
    }

    pub fn ports(self: &Arc<Self>) -> Ports {
        Ports {
            store: self.clone(),
            ledger: self.clone(),
            escrow: self.clone(),
            queue: self.clone(),
            dead_letters: self.clone(),
            notifier: self.clone(),
            metrics: self.clone(),
            clock: self.clone(),
        }
    }

    pub fn inject(&self, trouble: Trouble) {
        self.state().troubles.push(trouble);
    }

    pub fn heal(&self) {
        let mut state = self.state();
        state.troubles.clear();
        state.secrets.unreachable.clear();
    }

    /// Kills the running function at a crash point. Each call has two: before it takes effect,
    /// and after.
    pub fn crash_at(&self, point: usize) {
        self.state().crash_in = Some(point);
    }

    /// Whether a crash that was asked for has yet to happen.
    pub fn crash_is_pending(&self) -> bool {
        self.state().crash_in.is_some()
    }

    pub fn trace(&self) -> Vec<(Timestamp, Happening)> {
        self.state().trace.clone()
    }

    /// When each such call was made, whether or not it succeeded.
    pub fn calls(&self, wanted: Call) -> Vec<Timestamp> {
        self.pick(|at, it| {
            matches!(it, Happening::Call { call, .. } if *call == wanted).then_some(at)
        })
    }

    pub fn notices(&self) -> Vec<Notice> {
        self.pick(
            |_, it| if let Happening::Notice(notice) = it { Some(notice.clone()) } else { None },
        )
    }

    pub fn metric(&self, wanted: Metric) -> Vec<usize> {
        self.pick(|_, it| match it {
            Happening::Metric(metric, count) if *metric == wanted => Some(*count),
            _ => None,
        })
    }

    fn pick<T>(&self, pick: impl Fn(Timestamp, &Happening) -> Option<T>) -> Vec<T> {
        self.state().trace.iter().filter_map(|(at, happening)| pick(*at, happening)).collect()
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Carries one call to a service, with its latency and whatever is set to go wrong.
    pub(crate) async fn call<T>(
        &self,
        call: Call,
        secret: Option<&SecretId>,
        serve: impl FnOnce(&mut State, Timestamp) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.travel().await;
        let effect = self.state().troubles.iter_mut().find_map(|it| it.strike(call, secret));
        if let Some(Effect::Slow(delay)) = &effect {
            sleep(delay.unsigned_abs()).await;
        }
        let now = self.now();
        let answer = match effect {
            Some(Effect::Fail(fault)) => Err(fault),
            Some(Effect::ApplyThenTimeOut) => serve(&mut self.state(), now)
                .and(Err(Fault::new(FaultKind::Transient, format!("{call:?} timed out")))),
            Some(Effect::Slow(_)) | None => serve(&mut self.state(), now),
        };
        let (secret, fault) = (secret.cloned(), answer.as_ref().err().cloned());
        self.state().trace.push((now, Happening::Call { call, secret, fault }));
        self.travel().await;
        answer
    }

    async fn travel(&self) {
        sleep(LATENCY).await;
        let fatal = {
            let mut state = self.state();
            let fatal = state.crash_in == Some(0);
            state.crash_in = state.crash_in.and_then(|left| left.checked_sub(1));
            fatal
        };
        if fatal {
            self.crashed.notify_one();
            std::future::pending::<()>().await;
        }
    }
}

impl Clock for Cloud {
    fn now(&self) -> Timestamp {
        START + self.epoch.elapsed()
    }

    fn random(&self) -> Nonce {
        Nonce(self.state().random.u128(..))
    }
}

#[async_trait]
impl Notifier for Cloud {
    async fn notify(&self, notice: &Notice) -> Result<(), Fault> {
        self.call(Call::Notify, notice.secret.as_ref(), |state, now| {
            state.trace.push((now, Happening::Notice(notice.clone())));
            Ok(())
        })
        .await
    }
}

impl Metrics for Cloud {
    fn count(&self, metric: Metric, count: usize, _job: Option<&Job>) {
        let now = self.now();
        self.state().trace.push((now, Happening::Metric(metric, count)));
    }
}
