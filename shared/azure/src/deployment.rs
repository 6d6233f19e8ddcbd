//! The resources of one function app, and the engine that runs on them.

use std::sync::Arc;

use undrift_core::{Azure, Fault, Reach, Vault};
use undrift_engine::ports::{Metrics, Notifier, Ports, SystemClock};
use undrift_engine::{Engine, Host};

use crate::{BlobEscrow, BlobLedger, BusDeadLetters, BusQueue, KeyVault, Session, SweepRequests};

/// The function app's `maximum_instance_count`.
pub const WORKERS: u16 = 10;

pub struct Deployment {
    pub session: Session,
    pub vaults: Vec<Vault>,
    /// The blob endpoint of the account that holds the ledger and the escrow.
    pub storage: String,
    pub service_bus: String,
}

/// A vault seals its own backups, so there is always a key.
pub fn reach(vaults: &[Vault]) -> Reach {
    let prefixes = vaults.iter().map(|vault| format!("{}/", vault.name)).collect();
    Reach { prefixes, key: Some("vault".into()), cannot_read_values: false }
}

impl Deployment {
    /// With the endpoints that the Terraform module gives a deployment of this name.
    pub fn named(name: &str, azure: &Azure, session: Session) -> Self {
        let storage = format!("https://{}.blob.core.windows.net", name.replace('-', ""));
        Self {
            session,
            vaults: azure.vaults.clone(),
            storage: azure.storage.clone().unwrap_or(storage),
            service_bus: azure
                .service_bus
                .clone()
                .unwrap_or(format!("https://{name}-bus.servicebus.windows.net")),
        }
    }

    fn container(&self, name: &str) -> String {
        format!("{}/{name}", self.storage)
    }

    pub fn queue(&self) -> Result<BusQueue, Fault> {
        BusQueue::new(&self.session, &self.service_bus)
    }

    pub fn dead_letters(&self) -> Result<BusDeadLetters, Fault> {
        BusDeadLetters::new(&self.session, &self.service_bus)
    }

    pub fn sweep_requests(&self) -> Result<SweepRequests, Fault> {
        SweepRequests::new(&self.session, &self.service_bus, &self.container("ledger"))
    }

    pub fn engine(
        &self,
        reporter: Arc<impl Notifier + Metrics + 'static>,
    ) -> Result<Engine, Fault> {
        let (session, ledger) = (&self.session, self.container("ledger"));
        let ports = Ports {
            store: Arc::new(KeyVault::new(session, &self.vaults)?),
            ledger: Arc::new(BlobLedger::new(session, &ledger)?),
            escrow: Arc::new(BlobEscrow::new(session, &ledger, &self.container("escrow"))?),
            queue: Arc::new(self.queue()?),
            dead_letters: Arc::new(self.dead_letters()?),
            notifier: reporter.clone(),
            metrics: reporter,
            clock: Arc::new(SystemClock),
        };
        Ok(Engine::new(
            ports,
            Host { reach: reach(&self.vaults), workers: WORKERS, ..Host::default() },
        ))
    }
}
