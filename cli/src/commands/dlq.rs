//! `dlq list`, `show`, `redrive` and `drop`.

use anyhow::Result;
use jiff::Timestamp;
use serde_json::json;
use undrift_embedded::Access;
use undrift_engine::{DeadEntry, Handled, Pick};

use super::Context;
use crate::args::{DlqCommand, Which};
use crate::output::{self, Report, moment, relative, text};

const NONE: &str = "There are no dead letters, and no secret is parked.";

pub async fn dlq(context: &Context, command: &DlqCommand) -> Result<Report> {
    let backend = context.open(Access::Existing).await?;
    let (engine, now) = (backend.engine(), backend.engine().now());
    match command {
        DlqCommand::List => {
            let entries = engine.dead_letters(Pick::All).await?;
            let shown = if entries.is_empty() { NONE.to_owned() } else { table(&entries, now) };
            Report::new(shown, json!({ "dead_letters": entries }))
        }
        DlqCommand::Show { names } => {
            let entries = engine.dead_letters(pick(&resolve(context, names))).await?;
            let details: Vec<_> = entries.iter().map(|entry| detail(entry, now)).collect();
            let shown = if entries.is_empty() { NONE.to_owned() } else { details.join("\n\n") };
            Report::new(shown, json!({ "dead_letters": entries }))
        }
        DlqCommand::Redrive { which: Which { names, .. }, dry_run } => {
            let handled = engine.redrive(pick(&resolve(context, names)), *dry_run).await?;
            let done = |name: &str| match dry_run {
                true => format!("Would redrive {name}."),
                false => format!("Redrove {name}.{}", backend.taken_up_by()),
            };
            let left =
                |id: &str| format!("Left {id}, which is not a job: see `undrift dlq show {id}`.");
            let json =
                json!({ "redriven": handled.done, "left": handled.left, "dry_run": dry_run });
            Ok(Report::new(lines(&handled, done, left), json)?.with_drift(!handled.left.is_empty()))
        }
        DlqCommand::Drop(Which { names, .. }) => {
            let handled = engine.drop_letters(pick(&resolve(context, names))).await?;
            let done = |name: &str| format!("Dropped the dead letter of {name}.");
            let left = |name: &str| {
                format!("{name} is parked and has no dead letter: redrive or retire it.")
            };
            Report::new(
                lines(&handled, done, left),
                json!({ "dropped": handled.done, "left": handled.left }),
            )
        }
    }
}

/// A word that is no secret's name may be a message's id.
fn resolve(context: &Context, words: &[String]) -> Vec<String> {
    let secret = |word: &String| Some(context.secret(&word.parse().ok()?).ok()?.to_string());
    words.iter().map(|word| secret(word).unwrap_or_else(|| word.clone())).collect()
}

fn pick(names: &[String]) -> Pick<'_> {
    if names.is_empty() { Pick::All } else { Pick::Named(names) }
}

fn lines(
    handled: &Handled,
    done: impl Fn(&str) -> String,
    left: impl Fn(&str) -> String,
) -> String {
    let label = |entry: &DeadEntry| {
        entry.name.as_ref().map_or_else(|| text(entry.id.as_ref()), ToString::to_string)
    };
    let done = handled.done.iter().map(|entry| done(&label(entry)));
    let lines: Vec<_> = done.chain(handled.left.iter().map(|entry| left(&label(entry)))).collect();
    if lines.is_empty() { NONE.to_owned() } else { lines.join("\n") }
}

fn standing(entry: &DeadEntry) -> &'static str {
    match (entry.parked, &entry.name) {
        (true, _) => "parked",
        (false, Some(_)) => "not parked",
        (false, None) => "not a job",
    }
}

fn table(entries: &[DeadEntry], now: Timestamp) -> String {
    let rows = entries.iter().map(|entry| {
        [
            entry.name.as_ref().map_or("-".into(), ToString::to_string),
            standing(entry).to_owned(),
            text(entry.since.map(|at| relative(at, now)).as_ref()),
            entry.id.clone().unwrap_or("-".into()),
            entry.cause.to_string(),
        ]
    });
    output::listing(["NAME", "STATE", "SINCE", "MESSAGE", "CAUSE"], rows)
}

fn detail(entry: &DeadEntry, now: Timestamp) -> String {
    output::fields([
        ("Name", entry.name.as_ref().map(ToString::to_string)),
        ("State", Some(standing(entry).to_owned())),
        ("Since", entry.since.map(|at| moment(at, now))),
        ("Message", Some(entry.id.clone().unwrap_or("expired or dropped".into()))),
        ("Cause", Some(entry.cause.to_string())),
        ("Body", entry.body.as_ref().map(ToString::to_string)),
    ])
}
