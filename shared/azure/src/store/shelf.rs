//! One kind of item in one vault. Microsoft's three clients differ only in their names, so they
//! are put behind one trait that speaks the JSON which they share.

use std::sync::Arc;

use async_trait::async_trait;
use azure_core::Result;
use azure_core::http::pager::{PagerContinuation, PagerOptions};
use azure_core::http::{RequestContent, Url};
use azure_security_keyvault_certificates::{
    CertificateClient, CertificateClientOptions, models as certificates,
};
use azure_security_keyvault_keys::{KeyClient, KeyClientOptions, models as keys};
use azure_security_keyvault_secrets::{SecretClient, SecretClientOptions, models as secrets};
use futures::TryStreamExt;
use serde::Deserialize;
use serde_json::{Value, json};

use super::entry::Entry;
use crate::item::Kind;
use crate::session::{Endpoint, options};

#[derive(Clone, Copy)]
pub enum List<'a> {
    Live,
    Deleted,
    Versions(&'a str),
}

#[derive(Deserialize)]
pub struct Entries {
    pub value: Vec<Entry>,
    #[serde(rename = "nextLink")]
    pub next: Option<String>,
}

#[derive(Deserialize)]
struct Backup {
    value: String,
}

#[async_trait]
pub trait Shelf: Send + Sync {
    async fn page(&self, list: List<'_>, link: Option<Url>) -> Result<Entries>;
    async fn deleted(&self, name: &str) -> Result<Entry>;
    async fn recover(&self, name: &str) -> Result<()>;
    /// In base64url.
    async fn backup(&self, name: &str) -> Result<String>;
    async fn restore(&self, backup: &str) -> Result<()>;
    /// Without a version, the vault takes the current one.
    async fn update(&self, name: &str, version: Option<String>, body: &Value) -> Result<()>;
}

fn content<T>(body: &Value) -> RequestContent<T> {
    RequestContent::from(body.to_string().into_bytes())
}

macro_rules! page {
    ($method_options:ident, $options:path, |$with:ident| $call:expr) => {{
        let $with = Some({
            type Options = $options;
            Options { $method_options, ..Default::default() }
        });
        $call?.into_pages().try_next().await?.map(azure_core::http::Response::into_body)
    }};
}

macro_rules! shelf {
    (
        $client:ident,
        live: $live:ident($live_options:path),
        deleted: $all_deleted:ident($deleted_options:path), $deleted:ident,
        versions: $versions:ident($versions_options:path),
        update: $update:ident($update_options:path, $version:ident),
        $recover:ident, $backup:ident, $restore:ident
    ) => {
        #[async_trait]
        impl Shelf for $client {
            #[allow(clippy::needless_update, reason = "the options differ by kind")]
            async fn page(&self, list: List<'_>, link: Option<Url>) -> Result<Entries> {
                let method_options = PagerOptions { continuation: link.map(PagerContinuation::Link), ..Default::default() };
                let body = match list {
                    List::Live => page!(method_options, $live_options, |with| self.$live(with)),
                    List::Deleted => page!(method_options, $deleted_options, |with| self.$all_deleted(with)),
                    List::Versions(name) => page!(method_options, $versions_options, |with| self.$versions(name, with)),
                };
                azure_core::json::from_json(body.as_deref().unwrap_or_default())
            }

            async fn deleted(&self, name: &str) -> Result<Entry> {
                self.$deleted(name, None).await?.into_body().json()
            }

            async fn recover(&self, name: &str) -> Result<()> {
                self.$recover(name, None).await.map(drop)
            }

            async fn backup(&self, name: &str) -> Result<String> {
                Ok(self.$backup(name, None).await?.into_body().json::<Backup>()?.value)
            }

            async fn restore(&self, backup: &str) -> Result<()> {
                self.$restore(content(&json!({ "value": backup })), None).await.map(drop)
            }

            async fn update(&self, name: &str, $version: Option<String>, body: &Value) -> Result<()> {
                type Options = $update_options;
                let options = Options { $version, ..Default::default() };
                self.$update(name, content(body), Some(options)).await.map(drop)
            }
        }
    };
}

shelf! {
    SecretClient,
    live: list_secret_properties(secrets::SecretClientListSecretPropertiesOptions<'static>),
    deleted: list_deleted_secret_properties(secrets::SecretClientListDeletedSecretPropertiesOptions<'static>),
        get_deleted_secret,
    versions: list_secret_properties_versions(secrets::SecretClientListSecretPropertiesVersionsOptions<'static>),
    update: update_secret_properties(secrets::SecretClientUpdateSecretPropertiesOptions<'static>, secret_version),
    recover_deleted_secret, backup_secret, restore_secret
}

shelf! {
    KeyClient,
    live: list_key_properties(keys::KeyClientListKeyPropertiesOptions<'static>),
    deleted: list_deleted_key_properties(keys::KeyClientListDeletedKeyPropertiesOptions<'static>),
        get_deleted_key,
    versions: list_key_properties_versions(keys::KeyClientListKeyPropertiesVersionsOptions<'static>),
    update: update_key_properties(keys::KeyClientUpdateKeyPropertiesOptions<'static>, key_version),
    recover_deleted_key, backup_key, restore_key
}

shelf! {
    CertificateClient,
    live: list_certificate_properties(certificates::CertificateClientListCertificatePropertiesOptions<'static>),
    deleted: list_deleted_certificate_properties(certificates::CertificateClientListDeletedCertificatePropertiesOptions<'static>),
        get_deleted_certificate,
    versions: list_certificate_properties_versions(certificates::CertificateClientListCertificatePropertiesVersionsOptions<'static>),
    update: update_certificate_properties(certificates::CertificateClientUpdateCertificatePropertiesOptions<'static>, certificate_version),
    recover_deleted_certificate, backup_certificate, restore_certificate
}

pub struct Shelves {
    pub secrets: SecretClient,
    pub keys: KeyClient,
    certificates: CertificateClient,
}

impl Shelves {
    pub fn at(endpoint: &Arc<Endpoint>) -> Result<Self> {
        // The SDK's check of a challenge's audience refuses any host outside Azure's own domains.
        // The endpoint fixes the audience instead.
        macro_rules! client {
            ($client:ident, $options:ident) => {{
                let client_options = options(endpoint.clone());
                let options = $options {
                    client_options,
                    verify_challenge_resource: Some(false),
                    ..Default::default()
                };
                $client::new(endpoint.url.as_str(), endpoint.clone(), Some(options))?
            }};
        }
        Ok(Self {
            secrets: client!(SecretClient, SecretClientOptions),
            keys: client!(KeyClient, KeyClientOptions),
            certificates: client!(CertificateClient, CertificateClientOptions),
        })
    }

    pub fn of(&self, kind: Kind) -> &dyn Shelf {
        match kind {
            Kind::Secret => &self.secrets,
            Kind::Key => &self.keys,
            Kind::Certificate => &self.certificates,
        }
    }
}
