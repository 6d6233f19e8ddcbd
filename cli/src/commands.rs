//! One module for each group of commands, and what they all start from.

pub mod config;
pub mod demo;
pub mod dlq;
pub mod plan;
pub mod protection;
pub mod status;
pub mod work;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use undrift_core::{Azure, Config, SecretId};
use undrift_embedded::Access;

use crate::args::Global;
use crate::backend::Backend;
use crate::config_file;
use crate::deployed::Deployed;
use crate::embedded::Embedded;
use crate::terminal::Terminal;

pub struct Context {
    /// `None` when there is no configuration file.
    file: Option<Config>,
    state: PathBuf,
    terminal: Terminal,
}

impl Context {
    pub fn load(global: &Global) -> Result<Self> {
        let context = Self {
            file: config_file::load(global.config.as_deref())?,
            state: global.state.clone().unwrap_or("undrift.db".into()),
            terminal: Terminal { json: global.json },
        };
        ensure!(
            global.state.is_none() || context.deployment().is_none(),
            "--state is for running without a deployment, and the configuration names one"
        );
        context.terminal.start_logging();
        Ok(context)
    }

    fn config(&self) -> Config {
        self.file.clone().unwrap_or_default()
    }

    fn deployment(&self) -> Option<&str> {
        self.file.as_ref()?.deployment.as_deref()
    }

    fn azure(&self) -> Option<&Azure> {
        self.file.as_ref()?.azure.as_ref()
    }

    /// The secret that a person means by what they typed.
    pub fn secret(&self, typed: &SecretId) -> Result<SecretId> {
        match self.azure() {
            Some(azure) => Ok(undrift_azure_ports::secret_id(typed, &azure.vaults)?),
            None => Ok(typed.clone()),
        }
    }

    /// For the commands that say what is protected. The others must work in a hurry, whatever is amiss.
    async fn check_vaults(&self, backend: &Backend) -> Result<()> {
        match (backend, self.azure()) {
            (Backend::Deployed(deployed), Some(azure)) => deployed.check_vaults(azure).await,
            _ => Ok(()),
        }
    }

    /// Named by the commands after which people delete things, in case it is the wrong one.
    fn whereabouts(&self) -> String {
        self.deployment().map_or_else(
            || format!("the state file {}", self.state.display()),
            |name| format!("the deployment {name}"),
        )
    }

    /// For a command that may not need the store.
    async fn open(&self, access: Access) -> Result<Backend> {
        Ok(match self.deployment() {
            Some(name) => {
                Backend::Deployed(Deployed::find(name, self.azure(), self.terminal).await?.into())
            }
            None => Backend::Embedded(
                Embedded::open(&self.state, access, self.azure(), self.terminal)?.into(),
                None,
            ),
        })
    }

    /// For a command that reads the store.
    async fn connect(&self, access: Access) -> Result<Backend> {
        if self.deployment().is_some() {
            return self.open(access).await;
        }
        Ok(Backend::Embedded(
            Embedded::connect(&self.state, access, self.azure(), self.terminal).await?.into(),
            None,
        ))
    }
}
