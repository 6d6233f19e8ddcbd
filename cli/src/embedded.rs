//! The engine in this process, on a state file.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use undrift_azure_ports::{KeyVault, Session};
use undrift_core::{Azure, Config, Reach};
use undrift_embedded::{Access, StateFile, WorkerLock};
use undrift_engine::ports::{Ports, Store, SystemClock};
use undrift_engine::{Delivery, Engine, Host};

use crate::lazy_store::{LazyStore, sign_in};
use crate::terminal::Terminal;

const BATCH: u16 = 16;

pub struct Embedded {
    pub engine: Engine,
    state: Arc<StateFile>,
}

impl Embedded {
    /// Opens the state file. The cloud is not called until the store is, so reading the ledger needs
    /// no credentials.
    pub fn open(
        path: &Path,
        access: Access,
        azure: Option<&Azure>,
        terminal: Terminal,
    ) -> Result<Self> {
        if let Some(azure) = azure {
            return Self::on_azure(&Session::of_operator()?, path, access, azure, terminal);
        }
        let state = Arc::new(StateFile::open(path, access)?);
        let store = Arc::new(LazyStore::new(None, state.clone()));
        Ok(Self::assemble(state, store, Reach::default(), terminal))
    }

    /// Signs in first, so that a command that cannot reach the cloud leaves no file behind.
    pub async fn connect(
        path: &Path,
        access: Access,
        azure: Option<&Azure>,
        terminal: Terminal,
    ) -> Result<Self> {
        if let Some(azure) = azure {
            let session = Session::of_operator()?;
            session.principal().await?;
            return Self::on_azure(&session, path, access, azure, terminal);
        }
        let (store, place) = sign_in().await?;
        let state = Arc::new(StateFile::open(path, access)?);
        state.bind(&place)?;
        let store = Arc::new(LazyStore::new(Some(store), state.clone()));
        Ok(Self::assemble(state, store, Reach::default(), terminal))
    }

    /// A secret's id names its vault, so one file can serve any set of vaults.
    fn on_azure(
        session: &Session,
        path: &Path,
        access: Access,
        azure: &Azure,
        terminal: Terminal,
    ) -> Result<Self> {
        let store = Arc::new(KeyVault::new(session, &azure.vaults)?);
        let state = Arc::new(StateFile::open(path, access)?);
        state.bind("Azure Key Vault")?;
        Ok(Self::assemble(state, store, undrift_azure_ports::reach(&azure.vaults), terminal))
    }

    fn assemble(
        state: Arc<StateFile>,
        store: Arc<dyn Store>,
        reach: Reach,
        terminal: Terminal,
    ) -> Self {
        let ports = Ports {
            store,
            escrow: state.clone(),
            ledger: state.clone(),
            queue: state.clone(),
            dead_letters: state.clone(),
            notifier: Arc::new(terminal),
            metrics: Arc::new(terminal),
            clock: Arc::new(SystemClock),
        };
        Self {
            engine: Engine::new(ports, Host { reach, digests: false, ..Host::default() }),
            state,
        }
    }

    /// Becomes the state file's one worker, unless another process is. Any lease then belongs to
    /// a dead process, and need not be waited out.
    pub async fn try_to_work(&self, config: Option<&Config>) -> Result<Option<WorkerLock>> {
        let Some(lock) = self.state.try_lock()? else {
            return Ok(None);
        };
        if let Some(config) = config {
            self.engine.push_config(config).await?;
        }
        self.engine.take_over().await?;
        Ok(Some(lock))
    }

    /// Handles one batch of the jobs that are due, and says whether there were any.
    pub async fn work(&self, lock: &WorkerLock) -> Result<bool> {
        let messages = self.state.receive(lock, BATCH)?;
        let batch: Vec<_> =
            messages.iter().map(|(id, body, count)| Delivery { id, body, count: *count }).collect();
        let deadline = self.engine.now() + Host::default().lease * 2 / 3;
        for (delivery, answer) in batch.iter().zip(self.engine.handle_batch(&batch, deadline).await)
        {
            self.state.settle(delivery.id, answer)?;
        }
        Ok(!batch.is_empty())
    }
}
