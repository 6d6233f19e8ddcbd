//! The ports on Azure, and the readers of its events and of the Functions host's requests.

mod bus;
mod container;
mod dead_letters;
mod deployment;
mod escrow;
pub mod event;
mod fault;
pub mod invocation;
mod item;
mod ledger;
mod notifier;
mod queue;
mod session;
mod store;
mod sweep_requests;

pub use dead_letters::BusDeadLetters;
pub use deployment::{Deployment, WORKERS, reach};
pub use escrow::BlobEscrow;
pub use fault::fault;
pub use item::{judge, secret_id};
pub use ledger::BlobLedger;
pub use notifier::{Monitor, place};
pub use queue::BusQueue;
pub use session::Session;
pub use store::{KeyVault, QUIRKS, secret_client};
pub use sweep_requests::SweepRequests;
