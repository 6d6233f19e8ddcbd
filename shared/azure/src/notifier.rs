//! Notices and metrics: lines that the Functions host hands to Azure Monitor, and a webhook.

use std::io::{self, Write};

use async_trait::async_trait;
use serde_json::{Value, json};
use undrift_core::{Fault, FaultKind, Job, Notice, format};
use undrift_engine::ports::{Metric, Metrics, Notifier};

use crate::fault::{permanent, root_cause};
use crate::session::{built, client};

/// Its URL is a credential, and is in no message.
pub struct Webhook {
    url: reqwest::Url,
    http: reqwest::Client,
}

pub struct Monitor {
    pub webhook: Option<Webhook>,
}

impl Webhook {
    pub fn new(url: &str) -> Result<Self, Fault> {
        let url = url.parse::<reqwest::Url>().ok().filter(|url| url.scheme() == "https");
        Ok(Self {
            url: url.ok_or_else(|| permanent("the webhook's URL is not an https:// URL"))?,
            http: built(client())?,
        })
    }
}

#[async_trait]
impl Notifier for Webhook {
    /// The notice's fields, and `text` for a chat service to show.
    async fn notify(&self, notice: &Notice) -> Result<(), Fault> {
        let mut body: Value = format::encode(notice).parse().unwrap_or_default();
        // In a code block, and without these, a tag or a user agent cannot become a link or a mention.
        let text = notice
            .to_string()
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
            .replace('`', "'");
        body["text"] = format!("```\n{text}\n```").into();
        let request = self.http.post(self.url.clone()).header("content-type", "application/json");
        let failure = match request.body(body.to_string()).send().await {
            Ok(answer) if answer.status().is_success() => return Ok(()),
            Ok(answer) => format!("the webhook answered {}", answer.status()),
            Err(error) => {
                format!("cannot reach the webhook ({})", root_cause(&error.without_url()))
            }
        };
        Err(Fault::new(FaultKind::Transient, failure))
    }
}

#[async_trait]
impl Notifier for Monitor {
    /// The line is written first, so that a webhook that is down hides nothing.
    async fn notify(&self, notice: &Notice) -> Result<(), Fault> {
        writeln!(io::stdout(), "{}", format::encode(notice)).map_err(|error| {
            Fault::new(FaultKind::Transient, format!("cannot log a notice: {error}"))
        })?;
        match &self.webhook {
            Some(webhook) => webhook.notify(notice).await,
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
