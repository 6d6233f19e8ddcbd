//! The store port on Secrets Manager.

mod create;
mod describe;
mod encryption;
mod extras;
mod imports;
pub(crate) mod key_health;
mod open_copy;
mod policy;
mod rebuild;
mod settings;
mod snapshot;
mod version;
mod write;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_secretsmanager::Client;
use undrift_core::{
    Baseline, Create, Fault, Identity, Observation, Reapply, SafeText, SecretId, SecretMetadata,
    Snapshot, SnapshotSpec, SnapshotSummary, StoreCapabilities, StoredVersion,
};
use undrift_engine::ports::{Listing, Store};

use crate::AccountRegion;
use crate::fault::{OrFault, permanent, transient};
use crate::name::NO_KEYS;
pub(crate) use describe::timestamp;
pub use encryption::Envelope;
pub(crate) use encryption::{Encryption, Subject};
pub use imports::import_blocks;
pub(crate) use imports::terraform_label;
pub(crate) use key_health::check_key;
pub use open_copy::{CopyOpener, RebuildOptions};
pub use rebuild::Rebuilder;
pub(crate) use settings::digest_settings;
pub use snapshot::Contents;
pub(crate) use snapshot::Value;
use write::Writer;

pub struct SecretsManager {
    client: Client,
    encryption: Encryption,
}

impl SecretsManager {
    pub fn new(config: &SdkConfig, place: AccountRegion) -> Self {
        let encryption = Encryption { kms: aws_sdk_kms::Client::new(config), place };
        Self { client: Client::new(config), encryption }
    }

    /// Asks for the baseline's version, because another one may have become current.
    async fn read_value(&self, baseline: &Baseline) -> Result<Value, Fault> {
        let (arn, version) = (baseline.identity.0.as_str(), baseline.version.as_ref());
        let request = self.client.get_secret_value().secret_id(arn);
        let answer = request.set_version_id(version.map(|it| it.0.to_string())).send().await;
        let found = answer.or_conflict("secretsmanager:GetSecretValue", arn)?;
        match (found.secret_string, found.secret_binary) {
            (Some(text), _) => Ok(Value::text(text)),
            (None, Some(bytes)) => Ok(Value::binary(bytes.into_inner())),
            (None, None) => Err(transient(format!("{arn} was read and had no value"))),
        }
    }

    fn writer(&self, contents: Contents) -> Writer<'_> {
        Writer { client: &self.client, kms: &self.encryption.kms, contents }
    }
}

#[async_trait]
impl Store for SecretsManager {
    fn capabilities(&self) -> StoreCapabilities {
        StoreCapabilities::SIMPLEST
    }

    async fn list(&self, cursor: Option<&str>) -> Result<Listing, Fault> {
        describe::list_page(&self.client, cursor).await
    }

    async fn observe(&self, secret: &SecretId) -> Observation {
        describe::observe(&self.client, secret).await.unwrap_or_else(Observation::Unreadable)
    }

    async fn observe_again(&self, secret: &SecretId, earlier: &SecretMetadata) -> Observation {
        let seen = describe::observe_again(&self.client, secret, Some(earlier)).await;
        seen.unwrap_or_else(Observation::Unreadable)
    }

    async fn versions(
        &self,
        _: &SecretId,
        identity: &Identity,
    ) -> Result<Vec<StoredVersion>, Fault> {
        let all = describe::all_versions(&self.client, identity.0.as_str()).await?;
        Ok(all.iter().filter_map(describe::once_current).collect())
    }

    async fn key_problem(&self, key: &str) -> Result<Option<SafeText>, Fault> {
        key_health::problem(&self.encryption.kms, key).await
    }

    async fn recover(&self, _secret: &SecretId, identity: &Identity) -> Result<(), Fault> {
        let arn = identity.0.as_str();
        let answer = self.client.restore_secret().secret_id(arn).send().await;
        answer.map(drop).or_conflict("secretsmanager:RestoreSecret", arn)
    }

    async fn snapshot(
        &self,
        secret: &SecretId,
        spec: &SnapshotSpec,
        last: Option<&Snapshot>,
    ) -> Result<Snapshot, Fault> {
        let arn = spec.baseline.identity.0.as_str();
        self.encryption.snapshot(secret, arn, spec, last, self.read_value(&spec.baseline)).await
    }

    async fn inspect(
        &self,
        secret: &SecretId,
        snapshot: &Snapshot,
    ) -> Result<SnapshotSummary, Fault> {
        self.encryption.decrypt(secret, snapshot).await.map(Contents::manifest)
    }

    async fn recreate(&self, secret: &SecretId, snapshot: &Snapshot) -> Result<(), Fault> {
        let contents = self.encryption.decrypt(secret, snapshot).await?;
        self.writer(contents).create(secret.as_str(), snapshot.version.as_ref(), false).await
    }

    async fn reapply(
        &self,
        secret: &SecretId,
        snapshot: &Snapshot,
        parts: &Reapply,
    ) -> Result<(), Fault> {
        let (arn, version) = (parts.identity.0.as_str(), snapshot.version.as_ref());
        // Moving a label needs nothing from the snapshot, so it is not decrypted.
        if parts.value
            && parts.settings.is_empty()
            && let Some((version, current)) = version.zip(parts.current.as_ref())
            && version::make_current(&self.client, arn, version, Some(current)).await?
        {
            return Ok(());
        }
        let contents = self.encryption.decrypt(secret, snapshot).await?;
        self.writer(contents.moved_to(arn)).reapply(version, parts).await
    }

    async fn create(&self, secret: &SecretId, spec: Create) -> Result<(), Fault> {
        let Create::Value { random } = spec else {
            return Err(permanent(NO_KEYS));
        };
        let request = self.client.get_random_password().password_length(random.into());
        let answer = request.exclude_punctuation(true).send().await;
        let answer = answer.or_fault("secretsmanager:GetRandomPassword", "*")?;
        let contents =
            Contents { value: answer.random_password.map(Value::text), ..Contents::empty("") };
        self.writer(contents).create(secret.as_str(), None, false).await
    }

    fn import_blocks(&self, secret: &SecretId, baseline: &Baseline) -> String {
        import_blocks(secret, baseline)
    }
}
