//! The notices of an embedded run: on standard error, and to a webhook if there is one.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use undrift_core::{Fault, FaultKind, Notice, format};
use undrift_embedded::StateFile;
use undrift_engine::ports::Notifier;
use undrift_webhook::Webhook;

use crate::context::Context;
use crate::terminal::Stderr;

/// Not a key of the file, which is made to be shared and pushed.
const WEBHOOK: &str = "UNDRIFT_WEBHOOK_URL";

pub struct Herald {
    json: bool,
    on_azure: bool,
    state: Arc<StateFile>,
    webhook: Option<Webhook>,
}

impl Herald {
    pub fn new(context: &Context, state: Arc<StateFile>) -> Result<Self> {
        let url = std::env::var(WEBHOOK).ok().filter(|url| !url.is_empty());
        let webhook = url
            .as_deref()
            .map(Webhook::new)
            .transpose()
            .map_err(|why| anyhow!("{WEBHOOK}: {why}"))?;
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
        let place = match self.on_azure {
            true => undrift_azure_ports::place(notice),
            false => self.state.place()?.unwrap_or_default(),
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
