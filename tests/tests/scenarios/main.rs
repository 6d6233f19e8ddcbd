//! Incidents on the simulated cloud: given this, that happens, time passes, expect the other.

mod crashes;
mod deletion;
mod failures;
mod intent;
mod messages;
mod parking;
mod selection;
mod sweep;
