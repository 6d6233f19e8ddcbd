//! What people are told.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use crate::{Actor, Drift, Entry, Event, ParkReason, Retirement, SecretId, duration};

const DIGEST_LINES: usize = 50;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Notice {
    /// The same each time that a crash makes a notice go out again.
    pub id: String,
    pub kind: &'static str,
    /// Absent in a digest.
    pub secret: Option<SecretId>,
    pub at: Timestamp,
    pub title: String,
    pub body: Vec<String>,
    /// The command to run next.
    pub next: String,
}

impl Notice {
    pub fn of(secret: &SecretId, entry: &Entry) -> Self {
        let (kind, headline) = kind(&entry.event);
        let (body, command) = body(&entry.event);
        Self {
            id: format!("{secret}#{}", entry.number),
            kind,
            secret: Some(secret.clone()),
            at: entry.at,
            title: format!("{secret} {headline}"),
            body,
            next: format!("undrift {command} {}", secret.as_argument()),
        }
    }

    /// One notice in place of many, with the parked secrets first.
    pub fn digest(mut notices: Vec<Self>, now: Timestamp) -> Self {
        notices.sort_by_key(|notice| (notice.kind != "parked", notice.at));
        let mut counts = BTreeMap::<_, usize>::new();
        for notice in &notices {
            *counts.entry(notice.kind).or_default() += 1;
        }
        let counts: Vec<_> = counts.iter().map(|(kind, n)| format!("{n} {kind}")).collect();
        let shown = notices.iter().take(DIGEST_LINES);
        let mut body: Vec<_> = shown.map(|n| format!("{}. Next: {}", n.title, n.next)).collect();
        if notices.len() > DIGEST_LINES {
            body.push(format!("And {} more.", notices.len() - DIGEST_LINES));
        }
        let first = notices.first().map_or("", |notice| &notice.id);
        Self {
            id: format!("{first}+{}", notices.len()),
            kind: "digest",
            secret: None,
            at: now,
            title: format!("Digest of {} notices: {}", notices.len(), counts.join(", ")),
            body,
            next: "undrift status".to_owned(),
        }
    }
}

fn kind(event: &Event) -> (&'static str, &'static str) {
    match event {
        Event::Restored { .. } => ("restored", "was deleted and has been restored"),
        Event::Parked { .. } => ("parked", "is parked and needs a person"),
        Event::Drifted { .. } => ("drifted", "has drifted and is left alone"),
        Event::Replaced { .. } => ("replaced", "was replaced by a new secret"),
        Event::Resolved => ("resolved", "is live again"),
        Event::Retired { .. } => ("retired", "is no longer protected"),
        Event::Namesake { .. } => ("retired", "exists again and is not protected"),
        _ => ("changed", "has changed"),
    }
}

/// The paragraphs of a notice, and the subcommand that it points to.
fn body(event: &Event) -> (Vec<String>, &'static str) {
    match event {
        Event::Restored { identity, took, deleted_by } => {
            let took = duration::show(*took);
            let body = vec![
                author(deleted_by.as_deref()),
                format!(
                    "It is live again as {}, with the same value, {took} after the deletion was seen.",
                    identity.0
                ),
                "An access policy or rotation that was removed before the deletion is not put back."
                    .to_owned(),
                "If the deletion was meant, retire the secret and then delete it again.".to_owned(),
            ];
            (body, "history")
        }
        Event::Parked { cause, deleted_by } => {
            let (advice, command) = advice(cause.reason);
            let mut body = vec![format!("Parked as {cause}")];
            body.extend(deleted_by.as_deref().map(|actor| author(Some(actor))));
            body.push(advice.to_owned());
            (body, command)
        }
        Event::Drifted { drift, deleted_by } => {
            let mut body = vec![format!("Nothing was written: {drift}.")];
            body.extend(deleted_by.as_deref().map(|actor| author(Some(actor))));
            match drift {
                Drift::Deleted | Drift::DeletedBeforeFirstSight => {
                    body.push("Retire it if the deletion was meant. Otherwise restore it.".into());
                    (body, "restore")
                }
                _ => (body, "status"),
            }
        }
        Event::Retired { retirement: Retirement::Command { .. } } | Event::Namesake { .. } => {
            let advice = "A deletion will stand until the retirement is undone.".to_owned();
            (vec![sentence(event), advice], "retire --undo")
        }
        _ => (vec![sentence(event)], "history"),
    }
}

pub(crate) fn advice(reason: ParkReason) -> (&'static str, &'static str) {
    match reason {
        ParkReason::Denied => ("Grant the permission, then redrive it.", "dlq redrive"),
        ParkReason::Exhausted => ("Redrive it once the service answers.", "dlq redrive"),
        ParkReason::Refused => ("Remove the cause, then redrive it.", "dlq redrive"),
        ParkReason::Contested => (
            "Retire it if the deletions are meant. Otherwise stop them, then redrive it.",
            "dlq redrive",
        ),
        ParkReason::Lost => (
            "Create it again from its source, which closes this, or retire it if the deletion was meant.",
            "retire",
        ),
    }
}

fn author(actor: Option<&Actor>) -> String {
    actor.map_or_else(
        || "No event has said who deleted it.".to_owned(),
        |actor| format!("Deleted by {actor}."),
    )
}

fn sentence(event: &Event) -> String {
    let mut text = format!("{event}.");
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    text
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.title)?;
        for paragraph in &self.body {
            writeln!(f, "  {paragraph}")?;
        }
        write!(f, "  Next: {}", self.next)
    }
}
