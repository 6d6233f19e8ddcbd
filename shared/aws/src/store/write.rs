//! The writes that put a snapshot's contents back.

use aws_sdk_kms::types::KeyState;
use aws_sdk_secretsmanager::error::ProvideErrorMetadata;
use aws_sdk_secretsmanager::operation::list_secret_version_ids::ListSecretVersionIdsOutput;
use aws_sdk_secretsmanager::types::{ReplicaRegionType, Tag};
use undrift_core::{Aspect, Fault, FaultKind, Reapply, VersionId};

use super::seal::Contents;
use super::settings::{DEFAULT_KEY, Rotation};
use super::{INVALID_REQUEST, NOT_FOUND, SecretsManager, conflict_or_fault};
use crate::fault::fault_without_message;

const LIMIT: &str = "LimitExceededException";

impl SecretsManager {
    /// `version` becomes the version id, so that consumers that pin it keep working.
    pub(super) async fn create_from(
        &self,
        name: &str,
        contents: &Contents,
        version: Option<&VersionId>,
    ) -> Result<(), Fault> {
        let Contents { settings, value, .. } = contents;
        let (text, binary) = value.as_ref().ok_or_else(no_value)?.fields();
        let key = settings.get(&Aspect::Key);
        self.check_key(key).await?;
        let tags = tags(contents, settings.keys());
        let request = self
            .client
            .create_secret()
            .name(name)
            .set_client_request_token(version.map(|it| it.0.to_string()))
            .set_secret_string(text)
            .set_secret_binary(binary)
            .set_description(settings.get(&Aspect::Description).cloned())
            .set_kms_key_id(key.cloned())
            .set_tags(Some(tags).filter(|tags| !tags.is_empty()));
        let Err(error) = request.send().await else { return Ok(()) };
        let resource = key.map_or(name.to_owned(), |key| format!("{name} under the key {key}"));
        let fault = fault_without_message("secretsmanager:CreateSecret", &resource, &error);
        Err(match error.code() {
            // The name is held, by a deletion that is still running or by a secret. A read tells which.
            Some(INVALID_REQUEST | "ResourceExistsException") => {
                Fault::new(FaultKind::Waiting, format!("the name is still held: {fault}"))
            }
            _ => fault,
        })
    }

    /// Secrets Manager's own error for a key that is gone does not say so. A key that cannot be
    /// described is left for Secrets Manager to judge.
    async fn check_key(&self, key: Option<&String>) -> Result<(), Fault> {
        let Some(key) = key else { return Ok(()) };
        let state = match self.kms.describe_key().key_id(key).send().await {
            Err(error) if error.code() == Some("NotFoundException") => "gone".to_owned(),
            Err(_) => return Ok(()),
            Ok(found) => match found.key_metadata.and_then(|key| key.key_state) {
                None | Some(KeyState::Enabled | KeyState::Updating) => return Ok(()),
                Some(state) => state.as_str().to_owned(),
            },
        };
        Err(Fault::new(
            FaultKind::Permanent,
            format!("its encryption key {key} is {state}, and no other key is used in its place"),
        ))
    }

    /// Goes on past a setting that fails, so that one cannot keep the rest from coming back. The
    /// value waits for the settings that guard it, and comes before rotation and replicas, which
    /// need one.
    pub(super) async fn put_back(
        &self,
        contents: &Contents,
        version: Option<&VersionId>,
        parts: &Reapply,
    ) -> Result<(), Fault> {
        let is_late = |aspect: &&Aspect| matches!(aspect, Aspect::Rotation | Aspect::Replica(_));
        let (late, early): (Vec<_>, Vec<_>) = parts.aspects.iter().partition(is_late);
        let mut outcome = Ok(());
        for aspect in &early {
            outcome = outcome.and(self.put_setting(contents, aspect).await);
        }
        outcome = outcome.and(self.put_tags(contents, &early).await);
        if let Some(version) = version.filter(|_| parts.value && outcome.is_ok()) {
            outcome = self.put_value(contents, version, parts.current.as_ref()).await;
        }
        for aspect in late {
            outcome = outcome.and(self.put_setting(contents, aspect).await);
        }
        outcome
    }

    async fn put_setting(&self, contents: &Contents, aspect: &Aspect) -> Result<(), Fault> {
        let (arn, client) = (contents.arn.as_str(), &self.client);
        macro_rules! send {
            ($action:literal, $request:expr) => {
                $request
                    .secret_id(arn)
                    .send()
                    .await
                    .map(drop)
                    .map_err(|error| conflict_or_fault($action, arn, &error))
            };
        }
        match (aspect, contents.settings.get(aspect)) {
            (Aspect::Policy, Some(policy)) => send!(
                "secretsmanager:PutResourcePolicy",
                client.put_resource_policy().resource_policy(policy).block_public_policy(true)
            ),
            (Aspect::Policy, None) => {
                send!("secretsmanager:DeleteResourcePolicy", client.delete_resource_policy())
            }
            (Aspect::Key, key) => {
                self.check_key(key).await?;
                let key = key.map_or(DEFAULT_KEY, String::as_str);
                send!("secretsmanager:UpdateSecret", client.update_secret().kms_key_id(key))
            }
            (Aspect::Description, text) => {
                send!(
                    "secretsmanager:UpdateSecret",
                    client.update_secret().description(text.map_or("", String::as_str))
                )
            }
            (Aspect::Rotation, Some(rotation)) => self.put_rotation(arn, rotation).await,
            (Aspect::Rotation, None) => {
                send!("secretsmanager:CancelRotateSecret", client.cancel_rotate_secret())
            }
            // A secret that has the name in that region is never overwritten.
            (Aspect::Replica(region), Some(key)) => {
                let key = Some(key.clone()).filter(|key| !key.is_empty());
                let replica =
                    ReplicaRegionType::builder().region(region).set_kms_key_id(key).build();
                send!(
                    "secretsmanager:ReplicateSecretToRegions",
                    client.replicate_secret_to_regions().add_replica_regions(replica)
                )
            }
            // Tags go back together, and the rest are settings of other stores.
            _ => Ok(()),
        }
    }

    /// Removes first, in case the secret is at its quota of tags.
    async fn put_tags(&self, contents: &Contents, aspects: &[&Aspect]) -> Result<(), Fault> {
        let arn = contents.arn.as_str();
        let extra = aspects.iter().filter(|aspect| !contents.settings.contains_key(aspect));
        let extra: Vec<_> = extra
            .filter_map(|it| if let Aspect::Tag(key) = it { Some(key.clone()) } else { None })
            .collect();
        if !extra.is_empty() {
            let answer =
                self.client.untag_resource().secret_id(arn).set_tag_keys(Some(extra)).send().await;
            answer
                .map_err(|error| conflict_or_fault("secretsmanager:UntagResource", arn, &error))?;
        }
        let wanted = tags(contents, aspects.iter().copied());
        if !wanted.is_empty() {
            let answer =
                self.client.tag_resource().secret_id(arn).set_tags(Some(wanted)).send().await;
            answer.map_err(|error| conflict_or_fault("secretsmanager:TagResource", arn, &error))?;
        }
        Ok(())
    }

    async fn put_rotation(&self, arn: &str, content: &str) -> Result<(), Fault> {
        let rotation: Rotation = serde_json::from_str(content).map_err(|error| {
            Fault::new(
                FaultKind::Permanent,
                format!("the escrowed rotation cannot be read: {error}"),
            )
        })?;
        let request = self.client.rotate_secret().secret_id(arn).rotate_immediately(false);
        let request = request
            .set_rotation_lambda_arn(rotation.function.clone())
            .rotation_rules(rotation.rules());
        let Err(error) = request.send().await else { return Ok(()) };
        let mut fault = conflict_or_fault("secretsmanager:RotateSecret", arn, &error);
        if let Some(function) = rotation
            .function
            .filter(|_| fault.kind == FaultKind::Denied || error.code() == Some(NOT_FOUND))
        {
            fault.message =
                format!("its rotation function {function} is gone or may not be invoked: {fault}")
                    .into();
        }
        Err(fault)
    }

    /// Moves `AWSCURRENT` back if the version is still there, and otherwise makes it again.
    async fn put_value(
        &self,
        contents: &Contents,
        version: &VersionId,
        current: Option<&VersionId>,
    ) -> Result<(), Fault> {
        let (arn, version) = (contents.arn.as_str(), version.0.as_str());
        let (fault, at_quota) = if self.has_version(arn, version).await? {
            let request = self
                .client
                .update_secret_version_stage()
                .secret_id(arn)
                .version_stage("AWSCURRENT");
            let request = request
                .move_to_version_id(version)
                .set_remove_from_version_id(current.map(|it| it.0.to_string()));
            let Err(error) = request.send().await else { return Ok(()) };
            let mut fault =
                conflict_or_fault("secretsmanager:UpdateSecretVersionStage", arn, &error);
            // The compare-and-swap was lost: another version has become current.
            if error.code() == Some("InvalidParameterException") {
                fault.kind = FaultKind::Conflict;
            }
            (fault, error.code() == Some(LIMIT))
        } else {
            let (text, binary) = contents.value.as_ref().ok_or_else(no_value)?.fields();
            let request =
                self.client.put_secret_value().secret_id(arn).client_request_token(version);
            let Err(error) = request.set_secret_string(text).set_secret_binary(binary).send().await
            else {
                return Ok(());
            };
            (
                fault_without_message("secretsmanager:PutSecretValue", arn, &error),
                error.code() == Some(LIMIT),
            )
        };
        let quota = "the secret is at its quota of 20 staging labels or about 100 versions, and undrift removes none";
        Err(if at_quota {
            Fault { message: format!("{quota}: {fault}").into(), ..fault }
        } else {
            fault
        })
    }

    async fn has_version(&self, arn: &str, version: &str) -> Result<bool, Fault> {
        let request = self.client.list_secret_version_ids().secret_id(arn).include_deprecated(true);
        let pages = request.max_results(100).into_paginator().send().try_collect().await;
        let pages = pages.map_err(|error| {
            conflict_or_fault("secretsmanager:ListSecretVersionIds", arn, &error)
        })?;
        Ok(pages
            .iter()
            .flat_map(ListSecretVersionIdsOutput::versions)
            .any(|it| it.version_id() == Some(version)))
    }
}

/// Those of `aspects` that are tags in the snapshot.
fn tags<'a>(contents: &Contents, aspects: impl Iterator<Item = &'a Aspect>) -> Vec<Tag> {
    let tag = |aspect: &Aspect| match aspect {
        Aspect::Tag(key) => {
            Some(Tag::builder().key(key).value(contents.settings.get(aspect)?).build())
        }
        _ => None,
    };
    aspects.filter_map(tag).collect()
}

fn no_value() -> Fault {
    Fault::new(
        FaultKind::Permanent,
        "the version is no longer in the store, and its value was not escrowed",
    )
}
