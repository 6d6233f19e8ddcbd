//! Making a version the current one.

use aws_sdk_secretsmanager::Client;
use aws_sdk_secretsmanager::error::{ProvideErrorMetadata, SdkError};
use undrift_core::{Fault, FaultKind, VersionId};

use super::describe::all_versions;
use super::snapshot::Value;
use crate::fault::{OrFault, ServiceError, conflict_if_changed, fault, fault_quoting};

/// Moves `AWSCURRENT` from `current` to the version. Returns false if the secret has no such version.
pub async fn make_current(
    client: &Client,
    arn: &str,
    version: &VersionId,
    current: Option<&VersionId>,
) -> Result<bool, Fault> {
    let (version, current) = (version.0.as_str(), current.map(|it| it.0.as_str()));
    // A description shows the previous version, and has a far higher quota than the listing.
    let mut has_label = false;
    if current.is_some() {
        let answer = client.describe_secret().secret_id(arn).send().await;
        let found = answer.or_conflict("secretsmanager:DescribeSecret", arn)?;
        has_label = found.version_ids_to_stages.is_some_and(|it| it.contains_key(version));
    }
    let versions = if has_label { Vec::new() } else { all_versions(client, arn).await? };

    if has_label || versions.iter().any(|it| it.version_id() == Some(version)) {
        let request = client
            .update_secret_version_stage()
            .secret_id(arn)
            .version_stage("AWSCURRENT")
            .move_to_version_id(version)
            .set_remove_from_version_id(current.map(str::to_owned));
        let Err(error) = request.send().await else { return Ok(true) };
        let mut fault = fault("secretsmanager:UpdateSecretVersionStage", arn, &error);
        // The call is a compare-and-swap. This code means that another version became current.
        if error.code() == Some("InvalidParameterException") {
            fault.kind = FaultKind::Conflict;
        }
        return Err(explain_value_fault(fault, &error));
    }
    // `PutSecretValue` has no condition parameter, so check as late as possible before it.
    let listed = versions.iter().find(|it| it.version_stages().iter().any(|it| it == "AWSCURRENT"));
    if listed.and_then(|it| it.version_id()) != current {
        let message = format!("another version of {arn} has become current");
        return Err(Fault::new(FaultKind::Conflict, message));
    }
    Ok(false)
}

/// Call it straight after [`make_current`] has returned false.
pub async fn create_version(
    client: &Client,
    arn: &str,
    version: &VersionId,
    value: &Value,
) -> Result<(), Fault> {
    let (text, binary) = value.fields();
    let request = client.put_secret_value().secret_id(arn).client_request_token(version.0.as_str());
    let request = request.set_secret_string(text).set_secret_binary(binary);
    let Err(error) = request.send().await else { return Ok(()) };
    let fault = fault_quoting(None, "secretsmanager:PutSecretValue", arn, &error);
    Err(explain_value_fault(fault, &error))
}

fn explain_value_fault(mut fault: Fault, error: &SdkError<impl ServiceError>) -> Fault {
    if error.code() == Some("LimitExceededException") {
        let quota = "the secret is at its quota of 20 staging labels or about 100 versions, and undrift removes none";
        fault.message = format!("{quota}: {fault}").into();
    }
    conflict_if_changed(fault, error.code())
}
