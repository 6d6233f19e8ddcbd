//! Listing a vault and observing one item, without the right to get a value.

use std::sync::atomic::Ordering;

use jiff::{SignedDuration, Timestamp};
use undrift_core::{
    Aspect, Fault, FaultKind, Identity, Lineage, Observation, Secret, SecretId, VersionId,
};

use super::OpenVault;
use super::entry::{Entry, weigh};
use super::shelf::{Entries, List};
use crate::fault::{Failure, permanent};
use crate::item::{Item, Kind, id_at};

const PAGE_RETRIES: usize = 2;
const SECOND: SignedDuration = SignedDuration::from_secs(1);
const LONGEST_PAGE_WAIT: SignedDuration = SignedDuration::from_secs(10);

/// A live item: the version that is current, and all of them.
pub struct Live {
    pub current: Entry,
    /// The ids of the newest versions. There are several if they were made in the same second.
    pub newest: Vec<String>,
    all: Vec<Entry>,
}

impl Live {
    pub fn version(&self) -> VersionId {
        VersionId::one_of(&self.newest)
    }
}

fn read_action(kind: Kind) -> String {
    format!("{}/{}", kind.plural(), if kind == Kind::Secret { "readMetadata" } else { "read" })
}

impl OpenVault {
    fn url_of(&self, kind: Kind, name: &str) -> String {
        format!("{}/{}/{name}", self.vault.url, kind.plural())
    }

    async fn page(
        &self,
        kind: Kind,
        list: List<'_>,
        link: Option<&str>,
    ) -> Result<Entries, Failure> {
        let resource = match list {
            List::Versions(name) => format!("{}/{}/{name}", self.vault.name, kind.plural()),
            List::Live | List::Deleted => format!("the vault {}", self.vault.name),
        };
        let fetch = async {
            let url = link.map(|link| self.endpoint.url.join(link)).transpose()?;
            let mut page = self.shelves.of(kind).page(list, url).await?;
            page.next.take_if(|next| next.is_empty());
            if link.is_some() && page.next.as_deref() == link {
                let fault = Fault::new(
                    FaultKind::Transient,
                    format!("a page of {resource} links to itself"),
                );
                return Err(azure_core::Error::new(azure_core::error::ErrorKind::Other, fault));
            }
            Ok(page)
        };
        fetch.await.map_err(|error| Failure::of(&read_action(kind), &resource, &error))
    }

    /// Reads every page, empty or not.
    async fn collect(
        &self,
        kind: Kind,
        list: List<'_>,
        keep: impl Fn(&Entry) -> bool,
    ) -> Result<Vec<Entry>, Failure> {
        let (mut found, mut link) = (Vec::new(), None);
        loop {
            let page = self.page(kind, list, link.as_deref()).await?;
            found.extend(page.value.into_iter().filter(&keep));
            link = page.next;
            if link.is_none() {
                return Ok(found);
            }
        }
    }

    async fn find(&self, item: Item<'_>, list: List<'_>) -> Result<Option<Entry>, Failure> {
        let id = item.to_string();
        let is_it =
            |entry: &Entry| id_at(item.vault, entry.url()).is_ok_and(|it| it.as_str() == id);
        Ok(self.collect(item.kind, list, is_it).await?.pop())
    }

    /// A certificate stands for its key and its secret, which are left out.
    pub async fn list(
        &self,
        kind: Kind,
        list: List<'_>,
        link: Option<&str>,
    ) -> Result<(Vec<(SecretId, Observation)>, Option<String>), Fault> {
        // No attempt is counted for a listing, and one failed page would hide all that follow.
        let mut page = self.page(kind, list, link).await;
        for _ in 0..PAGE_RETRIES {
            let Err(Failure { status: 429 | 500.., fault, .. }) = &page else { break };
            tokio::time::sleep(
                fault.retry_after.unwrap_or(SECOND).min(LONGEST_PAGE_WAIT).unsigned_abs(),
            )
            .await;
            page = self.page(kind, list, link).await;
        }
        let page = page?;
        let listed = |entry: &Entry| {
            let id = id_at(&self.vault.name, entry.url())?;
            let url = self.url_of(kind, Item::parse(id.as_str())?.name);
            Ok(match list {
                List::Deleted => (id, entry.recoverable(url, false)),
                _ => (id, Observation::Live(entry.secret(url, false))),
            })
        };
        let items = page.value.iter().filter(|entry| !entry.is_managed()).map(listed);
        Ok((items.collect::<Result<_, Fault>>()?, page.next))
    }

    /// Versions come in no order, with none marked as current and times cut to the second.
    pub async fn live(&self, item: Item<'_>) -> Result<Option<Live>, Fault> {
        let mut all = match self.collect(item.kind, List::Versions(item.name), |_| true).await {
            Err(failure) if failure.fault.kind == FaultKind::Conflict => Vec::new(),
            found => found?,
        };
        all.sort_by(|a, b| (a.created(), a.version()).cmp(&(b.created(), b.version())));
        let Some(last) = all.last() else { return Ok(None) };
        let tied: Vec<_> = all.iter().filter(|it| it.created() == last.created()).collect();
        let alike = tied
            .iter()
            .all(|it| (it.contents(), it.updated()) == (last.contents(), last.updated()));
        // The vault's own listing shows the current version, though not its id.
        let current = if alike { Some(last.clone()) } else { self.find(item, List::Live).await? };
        let current = current.filter(|it| it.created() == last.created()).ok_or_else(|| {
            Fault::new(
                FaultKind::Waiting,
                format!("the vault does not show yet which version of {item} is current"),
            )
        })?;
        let newest = tied.iter().map(|it| it.version().to_owned()).collect();
        Ok(Some(Live { current: own(item, current)?, newest, all }))
    }

    async fn deleted(&self, item: Item<'_>) -> Result<Option<Entry>, Fault> {
        // Reading one deleted secret is documented to need the right to get values. Listing them
        // does not.
        let may_lack_right = item.kind == Kind::Secret;
        if !(may_lack_right && self.must_list_deleted.load(Ordering::Relaxed)) {
            let answer = self.shelves.of(item.kind).deleted(item.name).await;
            match answer
                .map_err(|error| Failure::of(&read_action(item.kind), &item.to_string(), &error))
            {
                Ok(entry) => return Ok(Some(entry)),
                Err(failure) if failure.fault.kind == FaultKind::Conflict => return Ok(None),
                Err(failure) if failure.status == 403 && may_lack_right => {
                    self.must_list_deleted.store(true, Ordering::Relaxed);
                }
                Err(failure) => return Err(failure.fault),
            }
        }
        Ok(self.find(item, List::Deleted).await?)
    }

    pub async fn observe(&self, item: Item<'_>) -> Result<Observation, Fault> {
        let url = self.url_of(item.kind, item.name);
        let (asked, mut live) = (Timestamp::now(), self.live(item).await?);
        // Another version can still come in the same second, and no listing would ever show it.
        if let Some(over) = live
            .as_ref()
            .map(|it| it.current.created() + SECOND * 2)
            .filter(|over| (asked..asked + SECOND * 4).contains(over))
        {
            tokio::time::sleep(over.duration_since(asked).unsigned_abs()).await;
            live = self.live(item).await?;
        }
        if let Some(live) = live {
            let mut secret = Secret {
                identity: Identity(format!("{url}#{}", live.all[0].version()).into()),
                version: Some(live.version()),
                versions: live.all.iter().map(|it| VersionId(it.version().into())).collect(),
                lineage: Lineage::Versions { made: live.current.created() },
                ..live.current.secret(url, true)
            };
            let states = live.all.iter().map(Entry::state).collect::<Vec<_>>().join(" ");
            secret.settings.extend(weigh([(Aspect::Versions, states)].into()));
            return Ok(Observation::Live(secret));
        }
        match self.deleted(item).await? {
            Some(entry) => Ok(own(item, entry)?.recoverable(url, true)),
            None => Ok(Observation::Gone),
        }
    }
}

fn own(item: Item<'_>, entry: Entry) -> Result<Entry, Fault> {
    if entry.is_managed() {
        let certificate = Item { kind: Kind::Certificate, ..item };
        return Err(permanent(format!(
            "{item} is a part of {certificate}, which is what to protect"
        )));
    }
    Ok(entry)
}
