//! What a Lambda function writes to CloudWatch: JSON logs, and metrics in the embedded format.

use jiff::Timestamp;
use serde_json::{Value, json};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use undrift_core::Job;
use undrift_engine::ports::{Metric, Metrics};

/// Logs undrift's own lines and no library's: an SDK's debug lines can hold whole responses.
pub fn log_as_json() {
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_target(false);
    let ours = Targets::new().with_target("undrift", Level::INFO);
    tracing_subscriber::registry().with(lines.with_filter(ours)).init();
}

/// Metrics in the namespace `undrift`, with the stack's name as their one dimension.
pub struct EmbeddedMetrics {
    pub stack: String,
}

impl EmbeddedMetrics {
    fn line(&self, metric: Metric, count: usize, job: Option<&Job>) -> Value {
        let name = format!("{metric:?}");
        let unit = if metric == Metric::SecondsToRepair { "Seconds" } else { "Count" };
        json!({
            "_aws": {
                "Timestamp": Timestamp::now().as_millisecond(),
                "CloudWatchMetrics": [{
                    "Namespace": "undrift",
                    "Dimensions": [["Stack"]],
                    "Metrics": [{ "Name": name, "Unit": unit }],
                }],
            },
            "Stack": self.stack,
            name: count,
            "job": job.map(|job| job.id),
            "secret": job.map(|job| &job.secret),
        })
    }
}

impl Metrics for EmbeddedMetrics {
    fn count(&self, metric: Metric, count: usize, job: Option<&Job>) {
        println!("{}", self.line(metric, count, job));
    }
}
