//! `undrift sweep` on a function app, which has no endpoint that an operator could call. The request
//! goes by a queue, and the report comes back as a blob beside the ledger.

use serde::{Deserialize, Serialize};
use undrift_core::{Fault, Nonce, format};
use undrift_engine::SweepReport;
use undrift_engine::ports::{Clock, SystemClock};

use crate::Session;
use crate::bus::{Entity, Outgoing};
use crate::container::{Container, Expect, Metadata};
use crate::fault::permanent;

#[derive(Serialize, Deserialize)]
struct Request {
    id: Nonce,
}

pub struct SweepRequests {
    queue: Entity,
    reports: Container,
}

fn report_of(request: Nonce) -> String {
    format!("sweep-report#{request}")
}

impl SweepRequests {
    pub(crate) fn new(
        session: &Session,
        namespace_url: &str,
        ledger_url: &str,
    ) -> Result<Self, Fault> {
        Ok(Self {
            queue: Entity::new(session, namespace_url, "sweeps")?,
            reports: Container::new(session, ledger_url)?,
        })
    }

    pub async fn ask(&self) -> Result<Nonce, Fault> {
        let id = SystemClock.random();
        self.queue
            .send(Outgoing { body: &format::encode(&Request { id }), ..Outgoing::default() })
            .await
            .map(|()| id)
    }

    /// A message that names no request gets no answer.
    pub async fn answer(&self, message: &str, report: &SweepReport) -> Result<(), Fault> {
        let Ok(Request { id }) = format::decode(message) else { return Ok(()) };
        let body = format::encode(report);
        self.reports
            .put(&report_of(id), body.as_bytes(), Metadata::new(), Expect::Anything)
            .await
            .map(drop)
    }

    /// Takes the report away, if it has come.
    pub async fn collect(&self, request: Nonce) -> Result<Option<SweepReport>, Fault> {
        let Some((body, _)) = self.reports.get(&report_of(request)).await? else { return Ok(None) };
        self.reports.delete(&report_of(request)).await?;
        let report = format::decode(&String::from_utf8_lossy(&body));
        report
            .map(Some)
            .map_err(|cause| permanent(format!("the sweep's report cannot be read: {cause}")))
    }
}
