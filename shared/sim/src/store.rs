//! The simulated secret store, in the manner of Secrets Manager, and what people do to it.

use std::collections::BTreeMap;
use std::ops::Bound;

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use undrift_core::{
    Fault, FaultKind, Identity, Observation, Owner, Secret, SecretId, Tags, VersionId,
};
use undrift_engine::ports::{Clock, Page, Store};

use crate::{Call, Cloud};

const PAGE: usize = 100;
/// A forced delete runs in the background, and looks like a scheduled one meanwhile.
const PURGE_TAKES: SignedDuration = SignedDuration::from_secs(20);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredSecret {
    pub identity: Identity,
    /// The id and value of each version. The last is current.
    pub versions: Vec<(VersionId, String)>,
    pub tags: Tags,
    pub owner: Option<Owner>,
    pub deleted: Option<Timestamp>,
    changed: Timestamp,
    purged: Option<Timestamp>,
}

type ByName = BTreeMap<SecretId, StoredSecret>;

pub struct Past(ByName);

#[derive(Default)]
pub(crate) struct Secrets {
    by_name: ByName,
    /// What listings and reads show while they lag.
    stale_listing: Option<ByName>,
    stale_reads: Option<(ByName, usize)>,
    made: u64,
}

impl StoredSecret {
    fn observe(&self, now: Timestamp) -> Observation {
        let secret = Secret {
            identity: self.identity.clone(),
            version: self.versions.last().map(|(id, _)| id.clone()),
            changed: Some(self.changed),
            tags: self.tags.clone(),
            owner: self.owner.clone(),
        };
        match self.deleted {
            _ if self.is_gone(now) => Observation::Gone,
            Some(at) => Observation::Recoverable { secret, stamp: Some(at) },
            None => Observation::Live(secret),
        }
    }

    fn is_gone(&self, now: Timestamp) -> bool {
        self.purged.is_some_and(|at| at <= now)
    }
}

/// What people and their tools do. Each panics where the service would refuse, as that is a mistake
/// in the scenario.
#[expect(clippy::missing_panics_doc, reason = "said once, above")]
impl Cloud {
    pub fn create(&self, name: &str, value: Option<&str>, tags: &[(&str, &str)]) {
        assert!(self.secret(name).is_none(), "the name {name} is taken");
        let now = self.now();
        {
            let secrets = &mut self.state().secrets;
            secrets.made += 1;
            let secret = StoredSecret {
                identity: Identity(format!("sim:{name}-{:06}", secrets.made).into()),
                versions: Vec::new(),
                tags: tags.iter().map(|&(key, value)| (key.into(), value.into())).collect(),
                owner: None,
                deleted: None,
                changed: now,
                purged: None,
            };
            secrets.by_name.insert(name.parse().expect("a valid name"), secret);
        }
        if let Some(value) = value {
            self.put_value(name, value);
        }
    }

    pub fn put_value(&self, name: &str, value: &str) {
        let id = VersionId(self.random().to_string().into());
        self.edit(name, |secret| secret.versions.push((id, value.to_owned())));
    }

    /// Changes a live secret.
    pub fn edit(&self, name: &str, change: impl FnOnce(&mut StoredSecret)) {
        self.touch(name, |secret, _| {
            assert!(secret.deleted.is_none(), "{name} is scheduled for deletion");
            change(secret);
        });
    }

    pub fn schedule_deletion(&self, name: &str) {
        let now = self.now();
        self.edit(name, |secret| secret.deleted = Some(now));
    }

    pub fn force_delete(&self, name: &str) {
        self.touch(name, |secret, now| {
            secret.deleted.get_or_insert(now);
            secret.purged = Some(now + PURGE_TAKES);
        });
    }

    pub fn restore_by_hand(&self, name: &str) {
        self.touch(name, |secret, _| secret.deleted = None);
    }

    /// The secret as it truly is, or `None` if it is gone.
    pub fn secret(&self, name: &str) -> Option<StoredSecret> {
        let (id, now) = (name.parse().expect("a valid name"), self.now());
        self.state().secrets.by_name.get(&id).filter(|secret| !secret.is_gone(now)).cloned()
    }

    /// The store as it is now, for a later read or listing to lag behind at.
    pub fn past(&self) -> Past {
        Past(self.state().secrets.by_name.clone())
    }

    /// Makes listings show the past, or with `None` the present again.
    pub fn list_from(&self, past: Option<Past>) {
        self.state().secrets.stale_listing = past.map(|past| past.0);
    }

    /// Makes the next `count` direct reads show the past.
    pub fn read_from(&self, past: Past, count: usize) {
        self.state().secrets.stale_reads = Some((past.0, count));
    }

    fn touch(&self, name: &str, change: impl FnOnce(&mut StoredSecret, Timestamp)) {
        let mut secret = self.secret(name).unwrap_or_else(|| panic!("there is no secret {name}"));
        secret.changed = self.now();
        change(&mut secret, self.now());
        self.state().secrets.by_name.insert(name.parse().expect("a valid name"), secret);
    }
}

#[async_trait]
impl Store for Cloud {
    async fn list(&self, cursor: Option<&str>) -> Result<Page<(SecretId, Observation)>, Fault> {
        self.call(Call::List, None, |state, now| {
            let bad_cursor = |_| Fault::new(FaultKind::Permanent, "the cursor is not valid");
            let after = cursor.map(str::parse::<SecretId>).transpose().map_err(bad_cursor)?;
            let by_name = state.secrets.stale_listing.as_ref().unwrap_or(&state.secrets.by_name);
            let mut rest = by_name
                .range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded))
                .filter(|(_, secret)| !secret.is_gone(now))
                .map(|(id, secret)| (id.clone(), secret.observe(now)));
            let items: Vec<_> = rest.by_ref().take(PAGE).collect();
            let next = rest.next().and(items.last()).map(|(id, _)| id.to_string());
            Ok(Page { items, next })
        })
        .await
    }

    async fn observe(&self, secret: &SecretId) -> Observation {
        self.call(Call::Observe, Some(secret), |state, now| {
            let by_name = match &mut state.secrets.stale_reads {
                Some((stale, left @ 1..)) => {
                    *left -= 1;
                    &*stale
                }
                _ => &state.secrets.by_name,
            };
            Ok(by_name.get(secret).map_or(Observation::Gone, |stored| stored.observe(now)))
        })
        .await
        .unwrap_or_else(Observation::Unreadable)
    }

    /// Whether a restore during a forced delete holds is not documented. Here it is refused.
    async fn recover(&self, secret: &SecretId, identity: &Identity) -> Result<(), Fault> {
        self.call(Call::Recover, Some(secret), |state, now| {
            match state.secrets.by_name.get_mut(secret) {
                Some(stored) if stored.identity == *identity && stored.purged.is_none() => {
                    if stored.deleted.take().is_some() {
                        stored.changed = now;
                    }
                    Ok(())
                }
                _ => Err(Fault::new(FaultKind::Conflict, "there is no such secret to restore")),
            }
        })
        .await
    }
}
