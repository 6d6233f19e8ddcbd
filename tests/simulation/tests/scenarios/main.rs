//! Incidents on the simulated cloud: given this, that happens, time passes, expect the other.

mod crashes;
mod deletion;
mod drift;
mod escrow;
mod failures;
mod intent;
mod messages;
mod parking;
mod purge;
mod races;
mod require;
mod restraint;
mod selection;
mod sweep;
mod teardown;
mod vault;
