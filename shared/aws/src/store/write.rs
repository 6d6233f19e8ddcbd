//! The writes that put a snapshot's contents back on a live secret.

use aws_sdk_secretsmanager::Client;
use aws_sdk_secretsmanager::error::ProvideErrorMetadata;
use aws_sdk_secretsmanager::types::{ReplicaRegionType, Tag};
use undrift_core::{Fault, FaultKind, Reapply, SettingKey, VersionId};

use super::key_health::check_key;
use super::policy;
use super::settings::{DEFAULT_KEY, PartnerRotation, Rotation};
use super::snapshot::Contents;
use super::version::{create_version, make_current};
use crate::fault::{INVALID_REQUEST, NOT_FOUND, OrFault, conflict_if_changed, fault, permanent};

pub struct Writer<'a> {
    pub client: &'a Client,
    pub kms: &'a aws_sdk_kms::Client,
    pub contents: Contents,
}

impl Writer<'_> {
    /// Continues after a setting fails, so that the other settings are still put back. The value is
    /// written after the settings that protect it, and before rotation and replicas, which need it.
    pub async fn reapply(&self, version: Option<&VersionId>, parts: &Reapply) -> Result<(), Fault> {
        let (mut late, mut early): (Vec<_>, Vec<_>) =
            parts.settings.iter().partition(|it| is_late(it));
        // One `RotateSecret` call puts back both kinds of rotation setting.
        late.retain(|it| {
            **it != SettingKey::PartnerRotation || !parts.settings.contains(&SettingKey::Rotation)
        });
        // If the secret has no value yet, the policy goes last, as it may deny the other calls.
        let is_first_value = parts.value && parts.current.is_none();
        let policy = self.contents.settings.get(&SettingKey::Policy);
        let deferred_policy =
            policy.filter(|_| is_first_value && parts.settings.contains(&SettingKey::Policy));
        early.retain(|it| **it != SettingKey::Policy || deferred_policy.is_none());
        let mut outcome = Ok(());
        for setting in &early {
            outcome = outcome.and(self.put_setting(setting).await);
        }
        outcome = outcome.and(self.put_tags(&early).await);
        if let Some(version) = version.filter(|_| parts.value) {
            if is_first_value {
                outcome?;
                self.put_first_value(version, deferred_policy).await?;
                outcome = Ok(());
            } else if outcome.is_ok() {
                outcome = self.put_value(version, parts.current.as_ref()).await;
            }
        }
        for setting in late {
            outcome = outcome.and(self.put_setting(setting).await);
        }
        outcome
    }

    /// If the policy may deny writing the value, it is set afterwards. Until then a temporary
    /// policy denies all reads.
    async fn put_first_value(
        &self,
        version: &VersionId,
        policy: Option<&String>,
    ) -> Result<(), Fault> {
        let Some(policy) = policy else { return self.put_value(version, None).await };
        let may_deny = policy::may_deny_value(policy);
        self.put_policy(if may_deny { policy::INTERIM } else { policy }).await?;
        self.put_value(version, None).await?;
        if may_deny { self.put_policy(policy).await } else { Ok(()) }
    }

    pub async fn put_policy(&self, policy: &str) -> Result<(), Fault> {
        let arn = &self.contents.arn;
        let request = self.client.put_resource_policy().secret_id(arn).resource_policy(policy);
        let answer = request.block_public_policy(true).send().await;
        answer.map(drop).or_conflict("secretsmanager:PutResourcePolicy", arn)
    }

    async fn put_setting(&self, setting: &SettingKey) -> Result<(), Fault> {
        let (arn, client) = (&self.contents.arn, self.client);
        let update = client.update_secret().secret_id(arn);
        let update = match (setting, self.contents.settings.get(setting)) {
            (SettingKey::Key, key) => {
                check_key(self.kms, key).await?;
                update.kms_key_id(key.map_or(DEFAULT_KEY, String::as_str))
            }
            (SettingKey::Description, text) => update.description(text.map_or("", String::as_str)),
            (SettingKey::Type, Some(partner)) => update.r#type(partner),
            (SettingKey::Policy, Some(policy)) => return self.put_policy(policy).await,
            (SettingKey::Policy, None) => {
                let answer = client.delete_resource_policy().secret_id(arn).send().await;
                return answer.map(drop).or_conflict("secretsmanager:DeleteResourcePolicy", arn);
            }
            (SettingKey::Rotation | SettingKey::PartnerRotation, Some(_)) => {
                return self.put_rotation().await;
            }
            (SettingKey::Rotation, None) => {
                let answer = client.cancel_rotate_secret().secret_id(arn).send().await;
                return answer.map(drop).or_conflict("secretsmanager:CancelRotateSecret", arn);
            }
            // This never overwrites a secret with the same name in that region.
            (SettingKey::Replica(region), Some(key)) => {
                let key = Some(key.clone()).filter(|key| !key.is_empty());
                let replica = ReplicaRegionType::builder().region(region).set_kms_key_id(key);
                let request = client.replicate_secret_to_regions().secret_id(arn);
                let answer = request.add_replica_regions(replica.build()).send().await.map(drop);
                return answer.or_conflict("secretsmanager:ReplicateSecretToRegions", arn);
            }
            // `put_tags` writes all tags together. The next three are never removed.
            (SettingKey::Tag(_), _)
            | (SettingKey::Type | SettingKey::PartnerRotation | SettingKey::Replica(_), None) => {
                return Ok(());
            }
            _ => return Err(permanent(format!("Secrets Manager has no {setting} to put back"))),
        };
        update.send().await.map(drop).or_conflict("secretsmanager:UpdateSecret", arn)
    }

    /// Removes tags before it adds any, in case the secret is at its quota of tags.
    async fn put_tags(&self, keys: &[&SettingKey]) -> Result<(), Fault> {
        let Contents { arn, settings, .. } = &self.contents;
        let extra = keys.iter().filter(|setting| !settings.contains_key(setting));
        let extra: Vec<_> =
            extra.filter_map(|setting| setting.tag_key().map(str::to_owned)).collect();
        if !extra.is_empty() {
            let request = self.client.untag_resource().secret_id(arn).set_tag_keys(Some(extra));
            request.send().await.or_conflict("secretsmanager:UntagResource", arn)?;
        }
        let wanted = self.tags(keys.iter().copied());
        if !wanted.is_empty() {
            let request = self.client.tag_resource().secret_id(arn).set_tags(Some(wanted));
            request.send().await.or_conflict("secretsmanager:TagResource", arn)?;
        }
        Ok(())
    }

    /// The snapshot's tags that are among `keys`.
    pub fn tags<'a>(&self, keys: impl Iterator<Item = &'a SettingKey>) -> Vec<Tag> {
        let settings = &self.contents.settings;
        let tag = |it: &SettingKey| {
            Some(Tag::builder().key(it.tag_key()?).value(settings.get(it)?).build())
        };
        keys.filter_map(tag).collect()
    }

    async fn put_rotation(&self) -> Result<(), Fault> {
        let Writer { client, contents, .. } = self;
        let rotation: Option<Rotation> = contents.parse(&SettingKey::Rotation)?;
        let partner: PartnerRotation =
            contents.parse(&SettingKey::PartnerRotation)?.unwrap_or_default();
        let function = rotation.as_ref().and_then(|it| it.function.clone());
        let request = client
            .rotate_secret()
            .secret_id(&contents.arn)
            .rotate_immediately(false)
            .set_rotation_lambda_arn(function.clone())
            .set_rotation_rules(rotation.map(|it| it.rules()))
            .set_external_secret_rotation_metadata(partner.metadata())
            .set_external_secret_rotation_role_arn(partner.role.clone());
        let Err(error) = request.send().await else { return Ok(()) };
        let fault = fault("secretsmanager:RotateSecret", &contents.arn, &error);
        let mut fault = conflict_if_changed(fault, error.code());
        let likely_cause = match (function, partner.role) {
            (Some(arn), _) => format!("its rotation function {arn} is gone or may not be invoked"),
            (_, Some(arn)) => format!("its rotation role {arn} is gone or may not be passed"),
            (None, None) => return Err(fault),
        };
        if fault.kind == FaultKind::Denied || error.code() == Some(NOT_FOUND) {
            fault.message = format!("{likely_cause}: {fault}").into();
        } else if error.code() == Some(INVALID_REQUEST) {
            // For example, an earlier rotation has not finished, which can take many minutes.
            fault.kind = FaultKind::Blocked;
        }
        Err(fault)
    }

    /// Moves `AWSCURRENT` back to the version if it still exists, and otherwise creates it again.
    async fn put_value(
        &self,
        version: &VersionId,
        current: Option<&VersionId>,
    ) -> Result<(), Fault> {
        let (arn, client) = (&self.contents.arn, self.client);
        if make_current(client, arn, version, current).await? {
            return Ok(());
        }
        create_version(client, arn, version, self.contents.value()?).await
    }
}

/// These need the value, and name things in the secret's own account and region.
pub fn is_late(setting: &SettingKey) -> bool {
    matches!(setting, SettingKey::Rotation | SettingKey::PartnerRotation | SettingKey::Replica(_))
}
