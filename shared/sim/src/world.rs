//! A deployment of the real engine on the simulated cloud, and the passing of time.

use std::sync::Arc;

use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use undrift_core::{Actor, Job, Origin, Reach};
use undrift_engine::ports::Clock;
use undrift_engine::{Delivery, Engine, Host};

use crate::{Cloud, Manner};

const WORKERS: usize = 3;
const BATCH: usize = 10;
const REPAIR_TIMEOUT: SignedDuration = SignedDuration::from_mins(1);

pub struct World {
    pub cloud: Arc<Cloud>,
    pub engine: Engine,
    /// Takes effect at the next restart.
    pub host: Host,
    /// How long one run of the sweep may take.
    pub sweep_budget: SignedDuration,
    /// `None` stops the schedule.
    pub next_sweep: Option<Timestamp>,
}

impl World {
    pub const SWEEP_PERIOD: SignedDuration = SignedDuration::from_mins(5);

    pub const KEY: &str = "key/escrow";

    pub fn new(manner: Manner, seed: u64) -> Self {
        let cloud = Cloud::new(manner, seed);
        let host = Host {
            reach: Reach { key: Some(Self::KEY.into()), ..Reach::default() },
            ..Host::default()
        };
        Self {
            engine: Engine::new(cloud.ports(), host.clone()),
            host,
            sweep_budget: SignedDuration::from_mins(3),
            next_sweep: Some(cloud.now()),
            cloud,
        }
    }

    /// Replaces every process. Only what the cloud stores survives.
    pub fn restart(&mut self) {
        self.engine = Engine::new(self.cloud.ports(), self.host.clone());
    }

    /// Queues the job that intake makes of an event. With a principal, the event says who deleted
    /// or changed the secret into the state that it is in.
    ///
    /// # Panics
    /// If `name` is not a valid name.
    pub fn event(&self, name: &str, principal: Option<&str>) -> Job {
        let job = self.lost_event(name, principal);
        self.cloud.enqueue(&job.encode());
        job
    }

    /// As [`World::event`], without queueing it.
    ///
    /// # Panics
    /// If `name` is not a valid name.
    pub fn lost_event(&self, name: &str, principal: Option<&str>) -> Job {
        let (now, secret) = (self.cloud.now(), self.cloud.secret(name));
        let mut job =
            Job::new(self.cloud.random(), name.parse().expect("a valid name"), Origin::Event, now);
        let live = secret.as_ref().is_some_and(|secret| secret.deleted.is_none());
        let author = if live { &mut job.changed_by } else { &mut job.deleted_by };
        *author = principal.map(|principal| Actor {
            principal: principal.into(),
            role: None,
            address: None,
            agent: None,
            at: Some(now),
            event: Some(self.cloud.random().to_string().into()),
            target: secret.map(|it| it.identity).filter(|_| self.cloud.manner == Manner::Aws),
        });
        job
    }

    /// Lets time pass, with sweeps on their schedule and workers taking jobs as they come due.
    /// A function that is running at the end is run to its own.
    pub async fn advance(&mut self, length: SignedDuration) {
        let end = self.cloud.now() + length;
        loop {
            let wake = [self.cloud.next_delivery(), self.next_sweep].into_iter().flatten().min();
            let wake = wake.filter(|wake| self.cloud.now().max(*wake) <= end);
            let idle = wake.unwrap_or(end).duration_since(self.cloud.now());
            tokio::time::sleep(idle.max(SignedDuration::ZERO).unsigned_abs()).await;
            if wake.is_none() {
                return;
            }
            let sweeping = self.next_sweep.is_some_and(|at| at <= self.cloud.now());
            if sweeping {
                self.next_sweep = self.next_sweep.map(|at| at + Self::SWEEP_PERIOD);
            }
            tokio::select! {
                biased;
                () = self.cloud.crashed.notified() => self.restart(),
                () = self.run_functions(sweeping) => {}
            }
        }
    }

    async fn run_functions(&self, sweeping: bool) {
        let sweep = async {
            if sweeping {
                let deadline = self.cloud.now() + self.sweep_budget;
                // As in a real deployment, a failed run shows only in its missing metric.
                self.engine.sweep(Self::SWEEP_PERIOD, Some(deadline)).await.ok();
            }
        };
        futures::join!(sweep, join_all((0..WORKERS).map(|_| self.run_repair())));
    }

    async fn run_repair(&self) {
        let messages = self.cloud.receive(BATCH);
        let batch: Vec<_> =
            messages.iter().map(|(id, body, count)| Delivery { id, body, count: *count }).collect();
        let answers = self.engine.handle_batch(&batch, self.cloud.now() + REPAIR_TIMEOUT).await;
        for (delivery, answer) in batch.iter().zip(answers) {
            self.cloud.settle(delivery.id, answer);
        }
    }
}
