//! What the engine needs from a cloud. Each port has one contract suite that every adapter passes.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use undrift_core::{Fault, Identity, Job, Nonce, Notice, Observation, SecretId, Text};

#[derive(Clone)]
pub struct Ports {
    pub store: Arc<dyn Store>,
    pub ledger: Arc<dyn Ledger>,
    pub queue: Arc<dyn Queue>,
    pub dead_letters: Arc<dyn DeadLetters>,
    pub notifier: Arc<dyn Notifier>,
    pub metrics: Arc<dyn Metrics>,
    pub clock: Arc<dyn Clock>,
}

/// Part of a listing. It may be empty and still have a `next`.
#[derive(Debug)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub next: Option<String>,
}

/// The secret store. It has no call that deletes, and none that returns a value.
#[async_trait]
pub trait Store: Send + Sync {
    /// Lists live and recoverable secrets. The answer may be minutes stale.
    async fn list(&self, cursor: Option<&str>) -> Result<Page<(SecretId, Observation)>, Fault>;

    /// Reads one secret directly. Any failure is [`Observation::Unreadable`], never `Gone`.
    async fn observe(&self, secret: &SecretId) -> Observation;

    /// Undoes the deletion of exactly that identity, never of a namesake.
    async fn recover(&self, secret: &SecretId, identity: &Identity) -> Result<(), Fault>;
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Record(SecretId),
    Config,
    /// The pause of all writes.
    Pause,
    /// The sweep's cursor, and when one last finished.
    Sweep,
    /// How many notices have gone out lately.
    Flood,
}

impl Key {
    /// Starts the stored key of every record, and of nothing else.
    pub const RECORD_PREFIX: &str = "secret#";

    /// The secret whose record is stored under a key.
    pub fn record_of(stored: &str) -> Option<SecretId> {
        stored.strip_prefix(Self::RECORD_PREFIX)?.parse().ok()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Record(secret) => write!(f, "{}{secret}", Self::RECORD_PREFIX),
            Self::Config => f.write_str("config"),
            Self::Pause => f.write_str("pause"),
            Self::Sweep => f.write_str("sweep"),
            Self::Flood => f.write_str("flood"),
        }
    }
}

/// Changes with every write of a document.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Revision(pub String);

/// Durable documents with compare-and-swap on one at a time. Reads see every finished write.
#[async_trait]
pub trait Ledger: Send + Sync {
    async fn get(&self, key: &Key) -> Result<Option<(String, Revision)>, Fault>;

    /// Writes if the document is at `expected`, where `None` means absent, and returns the new
    /// revision. Returns `None` if it is not. After a fault the write may have happened.
    async fn put(
        &self,
        key: &Key,
        body: &str,
        expected: Option<&Revision>,
    ) -> Result<Option<Revision>, Fault>;

    /// Lists the records, and no other documents.
    async fn scan(&self, cursor: Option<&str>) -> Result<Page<(SecretId, String)>, Fault>;
}

/// The sending end of the job queue. Receiving is the host's, which calls
/// [`Engine::handle_batch`](crate::Engine::handle_batch).
#[async_trait]
pub trait Queue: Send + Sync {
    /// Fails unless every job was taken.
    async fn send(&self, jobs: &[Job]) -> Result<(), Fault>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Letter {
    /// The message as it would be put back on the job queue.
    pub body: String,
    /// Absent when the broker moved the message itself.
    pub cause: Option<Text>,
}

/// A dead letter that is hidden from other readers until it is removed or put back.
#[derive(Clone, Debug)]
pub struct Taken {
    pub id: String,
    pub receipt: String,
    pub sent: Option<Timestamp>,
    pub letter: Letter,
}

#[async_trait]
pub trait DeadLetters: Send + Sync {
    async fn send(&self, letter: &Letter) -> Result<(), Fault>;

    /// Takes every dead letter. Those of a reader that dies come back by themselves.
    async fn take_all(&self) -> Result<Vec<Taken>, Fault>;

    async fn remove(&self, taken: &Taken) -> Result<(), Fault>;

    async fn put_back(&self, taken: &Taken) -> Result<(), Fault>;
}

#[async_trait]
pub trait Notifier: Send + Sync {
    async fn notify(&self, notice: &Notice) -> Result<(), Fault>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    Restored,
    Parked,
    /// A message that could not be read was dead-lettered.
    Rejected,
    SweepFinished,
    /// Records that are not retired, at each sweep.
    Protected,
    /// Records that no job has come for in three sweep periods, or that cannot be read.
    Overdue,
}

pub trait Metrics: Send + Sync {
    fn count(&self, metric: Metric, count: usize, job: Option<&Job>);
}

/// Time and chance, which a simulation replaces.
pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;

    fn random(&self) -> Nonce;
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        let now = Timestamp::now();
        Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
    }

    fn random(&self) -> Nonce {
        Nonce(uuid::Uuid::new_v4().as_u128())
    }
}
