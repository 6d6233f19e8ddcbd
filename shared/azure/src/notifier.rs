//! Notices and metrics: lines that the Functions host hands to Azure Monitor, and a webhook.

use std::io::{self, Write};

use async_trait::async_trait;
use serde_json::json;
use undrift_core::{Fault, FaultKind, Job, Notice, format};
use undrift_engine::ports::{Metric, Metrics, Notifier};
use undrift_webhook::Webhook;

pub struct Monitor {
    pub webhook: Option<Webhook>,
}

/// The vault that a notice is about.
pub fn place(notice: &Notice) -> String {
    let vault = notice.secret.as_ref().and_then(|id| id.as_str().split('/').next());
    vault.map_or("Azure Key Vault".to_owned(), |name| format!("the Azure key vault {name}"))
}

#[async_trait]
impl Notifier for Monitor {
    /// The line is written first, so that a webhook that is down hides nothing.
    async fn notify(&self, notice: &Notice) -> Result<(), Fault> {
        writeln!(io::stdout(), "{}", format::encode(notice)).map_err(|error| {
            Fault::new(FaultKind::Transient, format!("cannot log a notice: {error}"))
        })?;
        match &self.webhook {
            Some(webhook) => webhook.notify(notice, &place(notice)).await,
            None => Ok(()),
        }
    }
}

impl Metrics for Monitor {
    fn count(&self, metric: Metric, count: usize, job: Option<&Job>) {
        let (job, secret) = job.map(|job| (job.id, &job.secret)).unzip();
        println!(
            "{}",
            json!({ "metric": format!("{metric:?}"), "count": count, "job": job, "secret": secret })
        );
    }
}
