//! One container of Blob Storage.

use std::collections::HashMap;

use azure_core::http::{Etag, RequestContent};
use azure_storage_blob::models::{
    BlobClientUploadOptions, BlobContainerClientListBlobsOptions, ListBlobsIncludeItem,
};
use azure_storage_blob::{BlobContainerClient, BlobContainerClientOptions};
use futures::TryStreamExt;
use undrift_core::Fault;
use undrift_engine::ports::{Page, Revision};

use crate::Session;
use crate::fault::{Failure, permanent};
use crate::session::{STORAGE_SCOPE, options};

const PAGE: i32 = 500;
/// A missing container has another code, and is a fault.
const NOT_FOUND: &str = "BlobNotFound";

pub type Metadata = HashMap<String, String>;

/// What a write must find.
#[derive(Clone, Copy)]
pub enum Expect<'a> {
    Anything,
    Nothing,
    Revision(&'a Revision),
}

pub struct Container {
    client: BlobContainerClient,
    name: String,
}

fn revision(etag: Option<Etag>) -> Revision {
    Revision(etag.map(|it| it.to_string()).unwrap_or_default())
}

impl Container {
    pub fn new(session: &Session, url: &str) -> Result<Self, Fault> {
        let endpoint = session.endpoint(url, STORAGE_SCOPE)?;
        let options = BlobContainerClientOptions {
            client_options: options(endpoint.clone()),
            ..Default::default()
        };
        let client = BlobContainerClient::new(endpoint.url.clone(), Some(endpoint), Some(options));
        Ok(Self {
            client: client.map_err(|error| permanent(error.to_string()))?,
            name: url.to_owned(),
        })
    }

    fn failure(&self, action: &str, error: &azure_core::Error) -> Failure {
        Failure::of(action, &self.name, error)
    }

    pub async fn get(&self, name: &str) -> Result<Option<(Vec<u8>, Revision)>, Fault> {
        let download = async {
            let found = self.client.blob_client(name).download(None).await?;
            Ok((found.body.collect().await?.to_vec(), revision(found.properties.etag)))
        };
        match download.await.map_err(|error| self.failure("blobs/read", &error)) {
            Err(failure) if failure.code == NOT_FOUND => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    /// `None` if the blob is not as expected.
    pub async fn put(
        &self,
        name: &str,
        body: &[u8],
        metadata: Metadata,
        expect: Expect<'_>,
    ) -> Result<Option<Revision>, Fault> {
        let mut options =
            BlobClientUploadOptions { metadata: Some(metadata), ..Default::default() };
        match expect {
            Expect::Anything => {}
            Expect::Nothing => options.if_none_match = Some("*".into()),
            Expect::Revision(revision) => options.if_match = Some(revision.0.as_str().into()),
        }
        let conditional = !matches!(expect, Expect::Anything);
        let answer = self
            .client
            .blob_client(name)
            .upload(RequestContent::from(body.to_vec()), Some(options))
            .await;
        match answer.map_err(|error| self.failure("blobs/write", &error)) {
            Err(failure)
                if conditional
                    && ["BlobAlreadyExists", "ConditionNotMet", NOT_FOUND]
                        .contains(&&*failure.code) =>
            {
                Ok(None)
            }
            written => Ok(Some(revision(written?.etag))),
        }
    }

    /// Succeeds if it is already gone.
    pub async fn delete(&self, name: &str) -> Result<(), Fault> {
        let answer = self.client.blob_client(name).delete(None).await;
        match answer.map_err(|error| self.failure("blobs/delete", &error)) {
            Err(failure) if failure.code != NOT_FOUND => Err(failure.fault),
            _ => Ok(()),
        }
    }

    pub async fn list(
        &self,
        prefix: &str,
        cursor: Option<&str>,
    ) -> Result<Page<(String, Metadata)>, Fault> {
        let options = BlobContainerClientListBlobsOptions {
            include: Some(vec![ListBlobsIncludeItem::Metadata]),
            marker: cursor.map(str::to_owned),
            maxresults: Some(PAGE),
            prefix: Some(prefix.to_owned()),
            ..Default::default()
        };
        let list = async {
            let page = self.client.list_blobs(Some(options))?.into_pages().try_next().await?;
            page.map(azure_core::http::Response::into_model).transpose()
        };
        let page =
            list.await.map_err(|error| self.failure("blobs/read", &error))?.unwrap_or_default();
        let items = page.blob_items.into_iter().filter_map(|blob| {
            Some((blob.name?, blob.metadata.and_then(|it| it.values).unwrap_or_default()))
        });
        Ok(Page { items: items.collect(), next: page.next_marker.filter(|it| !it.is_empty()) })
    }
}
