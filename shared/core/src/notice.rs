//! What people are told.

use std::collections::BTreeMap;
use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::{
    Actor, Concern, Drift, Entry, Event, ParkReason, Record, Repair, Retirement, Revival, SecretId,
    duration,
};

const DIGEST_LINES: usize = 50;
const RECOVERABLE: &str = "The store can still recover it, with its value and its identity.";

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
    pub terraform: Option<Terraform>,
}

/// How to give Terraform back a secret that it no longer knows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Terraform {
    pub advice: &'static str,
    /// `import` blocks, from the store's adapter.
    pub imports: String,
}

impl Repair {
    /// Why Terraform may have lost the secret, if it may have. The user agent only words this.
    pub fn terraform_advice(&self) -> Option<&'static str> {
        let agent = self.by.as_ref().map(|by| by.agent.as_ref().map_or("", |agent| agent.as_str()));
        match (self.revival.as_ref()?, agent) {
            (Revival::Created, _) => None,
            (Revival::Recreated { former, .. }, _) if *former != self.identity => Some(
                "If Terraform manages it, its state has the old ARN. Run `terraform apply -refresh-only`, then import it:",
            ),
            (_, Some(agent)) if agent.contains("Terraform") || agent.contains("OpenTofu") => {
                Some("Terraform deleted it and no longer knows it. To keep it, import it:")
            }
            (_, None) => Some(
                "If Terraform deleted it, Terraform no longer knows it. To keep it, import it:",
            ),
            _ => None,
        }
    }
}

impl fmt::Display for Terraform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n\n{}", self.advice, self.imports.trim_end())
    }
}

impl Record {
    /// The notice of one of its entries. One that leaves work to a person says what is at stake.
    pub fn notice(&self, entry: &Entry) -> Notice {
        let mut notice = Notice::of(&self.secret, entry);
        let incident = self.incident().filter(|_| matches!(entry.event, Event::Parked { .. }));
        let standing =
            match (&entry.event, incident.map(|it| (it.concern, it.down_since, it.gone_since))) {
                (Event::Drifted { drift: Drift::Deleted, .. }, _) => RECOVERABLE.to_owned(),
                (Event::Drifted { drift: Drift::Purged, .. }, _) => self.copy(),
                (_, Some((Concern::Presence, Some(since), gone))) => {
                    let fate = gone.map_or(RECOVERABLE.to_owned(), |_| self.copy());
                    let length = duration::show(entry.at.duration_since(since));
                    format!("It is down, and has been since {since:.0} ({length}). {fate}")
                }
                (_, Some((Concern::Presence, ..))) => {
                    "It could not be read, so it may be down.".to_owned()
                }
                (_, Some(_)) => "It is live, and applications can read it.".to_owned(),
                (_, None) => return notice,
            };
        notice.body.insert(1, standing);
        notice
    }

    fn copy(&self) -> String {
        match self.escrowed().filter(|copy| copy.has_value) {
            Some(copy) => format!(
                "The store cannot recover it. Escrow holds the value that was current at {:.0}.",
                copy.current
            ),
            None => {
                "The store cannot recover it, and escrow holds no copy of its value.".to_owned()
            }
        }
    }
}

impl Notice {
    /// As a person reads it. `place` is the account and region, or the vault.
    pub fn text(&self, place: &str) -> String {
        let mut located = self.clone();
        located.body.insert(0, format!("In {place}, at {:.0}.", self.at));
        located.to_string()
    }

    pub fn of(secret: &SecretId, entry: &Entry) -> Self {
        let (kind, headline) = kind(&entry.event);
        let (body, command) = body(&entry.event, entry.at);
        Self {
            id: format!("{secret}#{}", entry.number),
            kind,
            secret: Some(secret.clone()),
            at: entry.at,
            title: format!("{secret} {headline}"),
            body,
            next: format!("undrift {command} {}", secret.as_argument()),
            terraform: None,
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
            terraform: None,
        }
    }

    pub fn mass_guard(tripped: Timestamp, limit: usize) -> Self {
        Self {
            id: format!("mass-guard#{tripped}"),
            kind: "mass_guard",
            secret: None,
            at: tripped,
            title: format!("Re-creations and reverts are paused after {limit} in ten minutes"),
            body: vec![
                "So many at once may be meant. Deleted secrets are still restored.".to_owned(),
                "`undrift status` shows what is held. Retire or accept what was meant, then resume.".to_owned(),
            ],
            next: "undrift resume".to_owned(),
            terraform: None,
        }
    }
}

fn kind(event: &Event) -> (&'static str, &'static str) {
    match event {
        Event::Restored(_) => ("restored", "was deleted and has been restored"),
        Event::Recreated(_) => ("recreated", "was purged and has been re-created from escrow"),
        Event::Reverted(_) => ("reverted", "was changed and has been put back"),
        Event::Created(_) => ("created", "was required and has been created"),
        Event::Parked { .. } => ("parked", "is parked and needs a person"),
        Event::Drifted { .. } => ("drifted", "has drifted and is left alone"),
        Event::Replaced { .. } => ("replaced", "was replaced by a new secret"),
        Event::Resolved => ("resolved", "is in order again"),
        Event::Retired { .. } => ("retired", "is no longer protected"),
        Event::Watched => ("retired", "is now only watched"),
        Event::Namesake { .. } => ("retired", "exists again and is not protected"),
        _ => ("changed", "has changed"),
    }
}

/// The paragraphs of a notice, and the subcommand that it points to.
fn body(event: &Event, at: Timestamp) -> (Vec<String>, &'static str) {
    match event {
        Event::Restored(repair) | Event::Recreated(repair) => (revived(repair, at), "status"),
        Event::Reverted(repair) => {
            let mut body = Vec::from_iter(repair.by.as_ref().map(|by| format!("Changed by {by}.")));
            body.push(format!("Put back: {}.", repair.parts()));
            body.push(
                "To keep such a change: pause the secret, make it, and accept it.".to_owned(),
            );
            (body, "history")
        }
        Event::Parked { cause, deleted_by } => {
            let (advice, command) = advice(cause.reason);
            let mut body = vec![format!("Parked as {cause}")];
            body.extend(deleted_by.as_deref().map(|actor| author(Some(actor))));
            body.push(advice.to_owned());
            (body, command)
        }
        Event::Drifted { drift, by } => {
            let changed = drift.is_change();
            let mut body = vec![format!("It is left as it is: {drift}.")];
            body.extend(
                by.as_ref()
                    .map(|by| format!("{} by {by}.", if changed { "Changed" } else { "Deleted" })),
            );
            match drift {
                Drift::Deleted | Drift::DeletedBeforeFirstSight => {
                    body.push("Retire it if the deletion was meant. Otherwise restore it.".into());
                    (body, "restore")
                }
                Drift::Differs { .. } | Drift::Replaced => {
                    body.push("Accept it if the change was meant. Otherwise restore it.".into());
                    (body, "status")
                }
                _ => (body, "status"),
            }
        }
        Event::Retired { retirement: Retirement::Command { .. }, .. } => {
            let advice = "A deletion will stand. If that is not meant, `undrift retire --undo` protects it again.";
            (vec![sentence(event), advice.to_owned()], "history")
        }
        Event::Namesake { .. } => {
            let advice = "A deletion will stand until the retirement is undone.".to_owned();
            (vec![sentence(event), advice], "retire --undo")
        }
        Event::Resolved => {
            let letter =
                "If it had been parked, `undrift dlq drop` removes its dead letter.".to_owned();
            (vec![sentence(event), letter], "history")
        }
        _ => (vec![sentence(event)], "history"),
    }
}

fn revived(repair: &Repair, at: Timestamp) -> Vec<String> {
    let identity = &repair.identity.0;
    let mut body = vec![author(repair.by.as_deref())];
    if let Some(Revival::Recreated { former, sealed, current }) = &repair.revival {
        let age = duration::show(at.duration_since(*sealed));
        let (moved, versions) = if *former == repair.identity {
            (
                format!("Its id, {identity}, is unchanged."),
                "It has all the versions that it had then.",
            )
        } else {
            (
                format!(
                    "Its ARN changed from {} to {identity}. Update whatever names the old one.",
                    former.0
                ),
                "The version id is the same; older versions are gone.",
            )
        };
        body.push(moved);
        body.push(format!(
            "The copy was {age} old, and was last known to be current at {current:.0}. {versions}"
        ));
    } else {
        body.push(format!("It is still {identity}, and has its value and all its versions."));
    }
    let outage = duration::show(repair.outage(at).max(SignedDuration::from_secs(1)));
    body.push(match repair.by.as_ref().and_then(|by| by.at) {
Some(_) => format!("It was down for about {outage}."),
None => format!("It was down for {outage} after the deletion was noticed, and for an unknown time before."),
});
    body.extend(
        Some(repair.parts()).filter(|it| !it.is_empty()).map(|parts| format!("Put back: {parts}.")),
    );
    body.push("If the deletion was meant, retire the secret and then delete it again.".to_owned());
    body
}

pub(crate) fn advice(reason: ParkReason) -> (&'static str, &'static str) {
    match reason {
        ParkReason::Denied => ("Grant the permission, then redrive it.", "dlq redrive"),
        ParkReason::Exhausted => ("Redrive it once the service answers.", "dlq redrive"),
        ParkReason::Refused => ("Remove the cause, then redrive it.", "dlq redrive"),
        ParkReason::Contested => (
            "Retire or accept it if the changes are meant. Otherwise stop them, then redrive it.",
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
        write!(f, "  Next: {}", self.next)?;
        self.terraform.iter().try_for_each(|terraform| write!(f, "\n  {terraform}"))
    }
}
