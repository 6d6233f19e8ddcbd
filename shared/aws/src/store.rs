//! The store port on Secrets Manager.

use std::collections::HashMap;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_secretsmanager::Client;
use aws_sdk_secretsmanager::error::ProvideErrorMetadata;
use aws_sdk_secretsmanager::primitives::DateTime;
use aws_sdk_secretsmanager::types::SecretListEntry;
use jiff::Timestamp;
use undrift_core::{Fault, FaultKind, Identity, Observation, Owner, Secret, SecretId, VersionId};
use undrift_engine::ports::{Page, Store};

use crate::{Place, fault};

const NOT_FOUND: &str = "ResourceNotFoundException";

pub struct SecretsManager {
    client: Client,
}

impl SecretsManager {
    pub fn new(config: &SdkConfig) -> Self {
        Self { client: Client::new(config) }
    }
}

/// Whether Secrets Manager allows the name. An ARN is not a name, so none can be passed for one.
pub(crate) fn is_name(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || "/_+=.@-!".contains(c))
}

#[async_trait]
impl Store for SecretsManager {
    async fn list(&self, cursor: Option<&str>) -> Result<Page<(SecretId, Observation)>, Fault> {
        let request = self.client.list_secrets().include_planned_deletion(true).max_results(100);
        let answer = request.set_next_token(cursor.map(str::to_owned)).send().await;
        let page = answer.map_err(|error| fault("secretsmanager:ListSecrets", "*", &error))?;
        let named =
            |entry: SecretListEntry| Some((entry.name()?.parse().ok()?, observation(entry)));
        let items = page.secret_list.unwrap_or_default().into_iter().filter_map(named).collect();
        Ok(Page { items, next: page.next_token.filter(|token| !token.is_empty()) })
    }

    async fn observe(&self, secret: &SecretId) -> Observation {
        let name = secret.as_str();
        let refuse = |why: String| Observation::Unreadable(Fault::new(FaultKind::Permanent, why));
        if !is_name(name) {
            return refuse(format!("`{name}` is not a name in Secrets Manager"));
        }
        match self.client.describe_secret().secret_id(name).send().await {
            Ok(found) if found.name() != Some(name) => {
                refuse(format!("secretsmanager:DescribeSecret on {name} described another secret"))
            }
            Ok(found) => observation(
                SecretListEntry::builder()
                    .set_arn(found.arn)
                    .set_secret_versions_to_stages(found.version_ids_to_stages)
                    .set_last_changed_date(found.last_changed_date)
                    .set_deleted_date(found.deleted_date)
                    .set_tags(found.tags)
                    .set_owning_service(found.owning_service)
                    .set_primary_region(found.primary_region)
                    .build(),
            ),
            Err(error) if error.code() == Some(NOT_FOUND) => Observation::Gone,
            Err(error) => {
                Observation::Unreadable(fault("secretsmanager:DescribeSecret", name, &error))
            }
        }
    }

    async fn recover(&self, _secret: &SecretId, identity: &Identity) -> Result<(), Fault> {
        let arn = identity.0.as_str();
        let Err(error) = self.client.restore_secret().secret_id(arn).send().await else {
            return Ok(());
        };
        let mut fault = fault("secretsmanager:RestoreSecret", arn, &error);
        if matches!(error.code(), Some(NOT_FOUND | "InvalidRequestException")) {
            fault.kind = FaultKind::Conflict;
        }
        Err(fault)
    }
}

fn observation(entry: SecretListEntry) -> Observation {
    let Some(arn) = entry.arn else {
        let message = "Secrets Manager described a secret without its ARN";
        return Observation::Unreadable(Fault::new(FaultKind::Transient, message));
    };
    let home = Place::of_arn(&arn).map(|place| place.region);
    let service = entry.owning_service.filter(|service| !service.is_empty());
    let primary = entry.primary_region.filter(|region| Some(region) != home.as_ref());
    let tags = entry.tags.unwrap_or_default().into_iter();
    let secret = Secret {
        identity: Identity(arn.into()),
        version: entry.secret_versions_to_stages.and_then(current_version),
        changed: entry.last_changed_date.and_then(timestamp),
        tags: tags.filter_map(|tag| Some((tag.key?, tag.value.unwrap_or_default()))).collect(),
        owner: service
            .map(|it| Owner::Service(it.into()))
            .or(primary.map(|it| Owner::Primary(it.into()))),
    };
    match entry.deleted_date {
        Some(date) => Observation::Recoverable { secret, stamp: timestamp(date) },
        None => Observation::Live(secret),
    }
}

fn current_version(stages: HashMap<String, Vec<String>>) -> Option<VersionId> {
    let current = stages.into_iter().find(|(_, labels)| labels.iter().any(|it| it == "AWSCURRENT"));
    current.map(|(id, _)| VersionId(id.into()))
}

/// Dates arrive as floating-point seconds, so they are rounded to the service's milliseconds.
fn timestamp(date: DateTime) -> Option<Timestamp> {
    let exact = Timestamp::from_nanosecond(date.as_nanos()).ok()?;
    exact.round(jiff::Unit::Millisecond).ok()
}
