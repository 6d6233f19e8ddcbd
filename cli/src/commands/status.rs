//! `status` and `history`.

use anyhow::Result;
use jiff::Timestamp;
use serde_json::json;
use undrift_core::{EscrowState, SecretId, Status};
use undrift_embedded::Access;
use undrift_engine::{Engine, Overview};

use super::Context;
use crate::output::{self, Report, moment, relative, text};

const WATCHED: &str = "only watched";
const NO_KEY: &str = "\nEscrow is off, so only a scheduled deletion can be undone. To turn it on, set kms_key under [escrow].";

pub async fn status(context: &Context, name: Option<&SecretId>) -> Result<Report> {
    let backend = context.open(Access::Existing).await?;
    let report = report(backend.engine(), name).await?;
    match context.check_vaults(&backend).await {
        Err(error) if name.is_none() => {
            context.terminal.progress(error);
            Ok(report.with_drift(true))
        }
        _ => Ok(report),
    }
}

/// The result of every command that ends by showing how things stand.
pub async fn report(engine: &Engine, name: Option<&SecretId>) -> Result<Report> {
    let (overview, now) = (engine.overview(name).await?, engine.now());
    let shown = match (name, overview.secrets.as_slice()) {
        (Some(_), [status]) => detail(status, now),
        _ => summary(&overview, now),
    };
    Ok(Report::new(shown, &overview)?.with_drift(
        !overview.is_well()
            || name.is_none() && !(overview.sweeping && overview.unlisted.is_empty()),
    ))
}

pub fn table(secrets: &[Status], now: Timestamp) -> String {
    let rows = secrets.iter().map(|status| {
        let seen = status.last_seen.map_or("never".into(), |at| relative(at, now));
        let next = status.next_attempt.map(|at| format!("; next attempt {}", relative(at, now)));
        let watched = status.watched.then(|| WATCHED.into());
        let detail = text(status.cause.clone().or(watched).as_ref()) + &text(next.as_ref());
        [status.name.to_string(), status.state.to_string(), seen, status.escrow.to_string(), detail]
    });
    output::listing(["NAME", "STATE", "SEEN", "ESCROW", "DETAIL"], rows)
}

fn summary(overview: &Overview, now: Timestamp) -> String {
    let states: Vec<_> = overview.secrets.iter().map(|status| status.state).collect();
    let secrets = if states.is_empty() {
        "No secret is protected. Tag one undrift=protect, or add a [[protect]] rule.".to_owned()
    } else {
        format!("{}\n\n{}.", table(&overview.secrets, now), output::tally(&states))
    };
    let sweep = overview.last_sweep.map_or("No sweep has finished yet".to_owned(), |at| {
        format!("The last sweep to finish began {}", relative(at, now))
    });
    let pause = overview.pause.as_ref().map(|pause| format!("\nAll writes are held {pause}"));
    let guard = overview
        .mass_guard
        .then_some("\nThe mass guard holds re-creations and reverts until `undrift resume`.");
    let keyless =
        overview.secrets.iter().any(|status| status.escrow == EscrowState::Off).then_some(NO_KEY);
    let gaps = overview
        .unlisted
        .iter()
        .map(|(prefix, gap)| format!("\nIt could not list {prefix}*: {}", gap.cause));
    format!(
        "{secrets} {sweep}.{}{}{}{}",
        gaps.collect::<String>(),
        text(pause.as_ref()),
        text(guard.as_ref()),
        text(keyless.as_ref())
    )
}

fn detail(status: &Status, now: Timestamp) -> String {
    let lines = |lines: Vec<String>| Some(lines.join("\n")).filter(|it| !it.is_empty());
    let sealed = status.escrowed_at.map(|at| format!(", sealed {}", moment(at, now)));
    let keyless = (status.escrow == EscrowState::Off).then_some(NO_KEY);
    let snapshots = status.snapshots.iter().flatten().map(|it| {
        format!(
            "{:.0}  {}",
            it.stored,
            it.version.as_ref().map_or("no value", |version| version.0.as_str())
        )
    });
    let fields = output::fields([
        ("Name", Some(status.name.to_string())),
        ("State", Some(status.state.to_string())),
        ("Protection", status.watched.then(|| WATCHED.to_owned())),
        ("Cause", status.cause.as_ref().map(ToString::to_string)),
        ("Last seen", Some(status.last_seen.map_or("never".into(), |at| moment(at, now)))),
        ("Identity", status.identity.as_ref().map(|identity| identity.0.to_string())),
        ("Version", status.version.as_ref().map(|version| version.0.to_string())),
        ("Differs", lines(status.differs.clone())),
        ("Escrow", Some(format!("{}{}", status.escrow, text(sealed.as_ref())))),
        ("Snapshots", lines(snapshots.collect())),
        ("Attempts", (status.attempts > 0).then(|| status.attempts.to_string())),
        ("Next attempt", status.next_attempt.map(|at| moment(at, now))),
        ("Writes held", status.pause.as_ref().map(ToString::to_string)),
        ("Next", status.next_command.clone()),
    ]);
    let terraform = status.terraform.as_ref().map(|terraform| format!("\n\n{terraform}"));
    fields + &text(keyless.as_ref()) + &text(terraform.as_ref())
}

pub async fn history(context: &Context, name: &SecretId) -> Result<Report> {
    let history = context.open(Access::Existing).await?.engine().history(name).await?;
    let rows = history.iter().map(|entry| [format!("{:.0}", entry.at), entry.event.to_string()]);
    Report::new(output::table(rows), json!({ "name": name, "history": history }))
}
