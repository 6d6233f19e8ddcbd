//! The notices of an embedded run: on standard error, and to a webhook if there is one.

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use undrift_core::{Fault, FaultKind, Notice, format};
use undrift_embedded::StateFile;
use undrift_engine::ports::Notifier;
use undrift_webhook::Webhook;

use crate::context::Context;
use crate::terminal::Stderr;

pub struct Herald {
    json: bool,
    on_azure: bool,
    state: Arc<StateFile>,
    webhook: Option<Webhook>,
}

impl Herald {
    pub fn new(context: &Context, state: Arc<StateFile>) -> Result<Self> {
        let webhook = Webhook::from_environment()?;
        Ok(Self {
            json: context.terminal.json,
            on_azure: context.azure().is_some(),
            state,
            webhook,
        })
    }

    pub fn has_webhook(&self) -> bool {
        self.webhook.is_some()
    }
}

#[async_trait]
impl Notifier for Herald {
    /// The line is written first, so that a webhook that is down hides nothing.
    async fn notify(&self, notice: &Notice) -> Result<(), Fault> {
        let place = if self.on_azure {
            undrift_azure_ports::place(notice)
        } else {
            self.state.place()?.unwrap_or_default()
        };
        let text = if self.json { format::encode(notice) } else { notice.text(&place) };
        Stderr.write_all(format!("{text}\n").as_bytes()).map_err(|error| {
            Fault::new(FaultKind::Transient, format!("cannot show a notice: {error}"))
        })?;
        match &self.webhook {
            Some(webhook) => webhook.notify(notice, &place).await,
            None => Ok(()),
        }
    }
}
