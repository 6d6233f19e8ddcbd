//! `demo`: the real engine on the simulated cloud.
//!
//! The script says only what people do. Every line about undrift is read back from the ledger, the
//! queues and the notices.

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::json;
use undrift_core::{Aspect, Event, FaultKind, SecretId, State};
use undrift_engine::Pick;
use undrift_sim::{Call, Trouble, World};

use super::status;
use crate::output::{self, Report};

const DATABASE: &str = "prod/db/password";
const API: &str = "prod/api/key";
const PAYMENTS: &str = "prod/payments/token";
const LEGACY: &str = "prod/legacy/token";
const SCRIPT: &str = "role/cleanup-script";

#[derive(Serialize)]
struct Scene {
    title: &'static str,
    lines: Vec<Line>,
}

#[derive(Serialize)]
struct Line {
    at: Timestamp,
    who: &'static str,
    what: String,
}

struct Stage {
    world: World,
    lines: Vec<Line>,
    scenes: Vec<Scene>,
}

pub async fn demo() -> Result<Report> {
    let mut stage = Stage { world: World::new(1), lines: Vec::new(), scenes: Vec::new() };
    let cloud = stage.world.cloud.clone();
    for name in [DATABASE, API, PAYMENTS, LEGACY] {
        cloud.create(name, Some("simulated"), &[("undrift", "protect")]);
        cloud.set(name, Aspect::Policy, Some("only the application"));
    }
    cloud.set(DATABASE, Aspect::Rotation, Some("function/rotate"));
    stage.world.advance(SignedDuration::from_mins(1)).await;

    cloud.set(DATABASE, Aspect::Policy, None);
    cloud.schedule_deletion(DATABASE);
    stage.world.event(DATABASE, Some(SCRIPT));
    stage.person(format!("{SCRIPT} strips the policy from {DATABASE}, and deletes it"));
    stage.watch(DATABASE, 1, State::Healthy).await?;
    stage.end_scene("A deletion is repaired from its event");

    cloud.schedule_deletion(API);
    stage.person(format!("someone deletes {API}, and the event is lost"));
    stage.watch(API, 4, State::Healthy).await?;
    stage.end_scene("A lost event is caught by the next sweep");

    cloud.inject(Trouble::failing(Call::Recover, FaultKind::Denied));
    cloud.schedule_deletion(PAYMENTS);
    for _ in 0..50 {
        stage.world.event(PAYMENTS, None);
    }
    stage.person("a new policy denies undrift the right to restore".to_owned());
    stage.person(format!("someone deletes {PAYMENTS}, and 50 events about it arrive"));
    let before = cloud.calls(Call::Recover).len();
    stage.watch(PAYMENTS, 360, State::Parked).await?;
    let (tries, letters) = (cloud.calls(Call::Recover).len() - before, cloud.dead_letters().len());
    stage.line(
        "undrift",
        format!("six hours on: {tries} restore calls in all, {letters} dead letter"),
    );
    cloud.heal();
    stage.person(format!("the on-call fixes the policy and runs `undrift dlq redrive {PAYMENTS}`"));
    stage.world.engine.redrive(Pick::Named(&[PAYMENTS.to_owned()]), false).await?;
    stage.watch(PAYMENTS, 1, State::Healthy).await?;
    stage.end_scene("A 403 backs off, is parked, and is redriven");

    let before = cloud.secret(DATABASE).map(|secret| (secret.versions, secret.settings));
    cloud.force_delete(DATABASE);
    stage.world.event(DATABASE, Some(SCRIPT));
    stage.person(format!("{SCRIPT} deletes {DATABASE} without recovery"));
    stage.watch(DATABASE, 5, State::Healthy).await?;
    let after = cloud.secret(DATABASE).map(|secret| (secret.versions, secret.settings));
    ensure!(after == before, "{DATABASE} did not come back whole");
    stage.person("the application reads the same value, under the same version id".to_owned());
    stage.end_scene("A purge is repaired from escrow");

    stage.person(format!("the owner runs `undrift retire {LEGACY}`, and then deletes it"));
    stage.world.engine.retire(&LEGACY.parse()?, &"the owner".into(), None).await?;
    cloud.schedule_deletion(LEGACY);
    stage.world.event(LEGACY, Some("the owner"));
    stage.watch(LEGACY, 60, State::Retired).await?;
    ensure!(cloud.secret(LEGACY).is_some_and(|it| it.deleted.is_some()), "{LEGACY} came back");
    stage.line("undrift", "an hour on: it is still deleted".to_owned());
    stage.end_scene("A retirement is respected");

    stage.report().await
}

impl Stage {
    fn line(&mut self, who: &'static str, what: String) {
        self.lines.push(Line { at: self.world.engine.now(), who, what });
    }

    fn person(&mut self, what: String) {
        self.line("person", what);
    }

    /// Lets minutes pass, and tells what undrift did about one secret meanwhile.
    async fn watch(&mut self, name: &str, minutes: i64, expected: State) -> Result<()> {
        let secret: SecretId = name.parse()?;
        let began = self.lines.last().map_or(self.world.engine.now(), |line| line.at);
        self.world.advance(SignedDuration::from_mins(minutes)).await;
        for entry in self.world.engine.history(&secret).await? {
            if entry.at >= began && !matches!(entry.event, Event::Deleted { .. }) {
                self.lines.push(Line {
                    at: entry.at,
                    who: "undrift",
                    what: entry.event.to_string(),
                });
            }
        }
        for notice in self.world.cloud.notices().into_iter().filter(|notice| notice.at >= began) {
            let what = format!("{}. Next: {}", notice.title, notice.next);
            self.lines.push(Line { at: notice.at, who: "notice", what });
        }
        let overview = self.world.engine.overview(Some(&secret)).await?;
        ensure!(
            overview.secrets.iter().all(|it| it.state == expected),
            "{name} did not end {expected}"
        );
        Ok(())
    }

    fn end_scene(&mut self, title: &'static str) {
        self.scenes.push(Scene { title, lines: std::mem::take(&mut self.lines) });
    }

    async fn report(self) -> Result<Report> {
        let secrets = self.world.engine.overview(None).await?.secrets;
        let mut parts = vec![format!(
            "The real engine, on a simulated cloud and clock. {} secrets are tagged undrift=protect.",
            secrets.len()
        )];
        for (number, scene) in (1..).zip(&self.scenes) {
            let row = |line: &Line| {
                [line.at.strftime("  %T").to_string(), line.who.to_owned(), line.what.clone()]
            };
            parts.push(format!(
                "{number}. {}\n{}",
                scene.title,
                output::table(scene.lines.iter().map(row))
            ));
        }
        parts.push(format!(
            "$ undrift status\n{}",
            status::table(&secrets, self.world.engine.now())
        ));
        Report::new(parts.join("\n\n"), json!({ "scenes": self.scenes, "secrets": secrets }))
    }
}
