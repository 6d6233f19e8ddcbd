//! Standard error: progress, logs and the notices of an embedded run.

use std::fmt::Display;
use std::io::{self, Write};

use async_trait::async_trait;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use undrift_core::{Fault, FaultKind, Job, Notice, format};
use undrift_engine::ports::{Metric, Metrics, Notifier};

/// Writes a line, if anyone is still reading.
pub fn say(line: impl Display) {
    writeln!(io::stderr(), "{line}").ok();
}

#[derive(Clone, Copy)]
pub struct Terminal {
    pub json: bool,
}

impl Terminal {
    /// A person sees the warnings, and a log collector every job. No library's lines are shown:
    /// an SDK's debug lines can hold whole responses.
    pub fn start_logging(self) {
        let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
        let ours = |level| Targets::new().with_target("undrift", level);
        let lines = if self.json {
            lines.json().flatten_event(true).with_filter(ours(Level::INFO)).boxed()
        } else {
            lines.with_filter(ours(Level::WARN)).boxed()
        };
        tracing_subscriber::registry().with(lines).init();
    }

    pub fn progress(self, line: impl Display) {
        if self.json {
            tracing::info!(job = "", secret = "", "{line}");
        } else {
            say(line);
        }
    }
}

#[async_trait]
impl Notifier for Terminal {
    async fn notify(&self, notice: &Notice) -> Result<(), Fault> {
        let text =
            if self.json { format::encode(notice) } else { format!("{:.0} {notice}", notice.at) };
        writeln!(io::stderr(), "{text}").map_err(|error| {
            Fault::new(FaultKind::Transient, format!("cannot show a notice: {error}"))
        })
    }
}

/// Nothing collects metrics from a terminal. `status` gives the same counts.
impl Metrics for Terminal {
    fn count(&self, _metric: Metric, _count: usize, _job: Option<&Job>) {}
}
