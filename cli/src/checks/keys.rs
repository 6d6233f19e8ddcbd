//! Whether the KMS keys of the escrow and of the protected secrets will serve a re-creation.

use aws_config::SdkConfig;
use aws_sdk_kms::error::ProvideErrorMetadata;
use aws_sdk_kms::types::KeyState;
use serde_json::Value;
use undrift_aws::fault;
use undrift_engine::Survey;
use wildmatch::WildMatch;

use super::{Checked, Finding, some_of};

const NEEDED: [&str; 2] = ["kms:Decrypt", "kms:GenerateDataKey"];

/// With no `role`, the caller does the repairs, and only the keys' states are checked.
pub async fn keys(
    sdk: &SdkConfig,
    role: Option<&str>,
    escrow_key: Option<&str>,
    survey: &Survey,
) -> Checked {
    let client = aws_sdk_kms::Client::new(sdk);
    let own = survey.keys.iter().map(|(key, names)| (key.as_str(), some_of(names)));
    let all: Vec<_> =
        escrow_key.map(|key| (key, "the escrow".to_owned())).into_iter().chain(own).collect();
    let (mut flaws, mut unread) = (Vec::new(), None);
    for (key, users) in &all {
        match flaw(&client, key, role).await {
            Ok(flaw) => flaws.extend(flaw.map(|flaw| format!("{key}, the key of {users}, {flaw}"))),
            Err(error) => unread = Some(error),
        }
    }
    if flaws.is_empty() {
        return unread.map_or(Ok(Finding::ok(format!("{} checked", all.len()))), Err);
    }
    let grant =
        role.map(|role| format!(", and have its policy allow {} to {role}", NEEDED.join(" and ")));
    Ok(Finding::problem(flaws.join("; "), format!("enable each key{}", grant.unwrap_or_default())))
}

async fn flaw(
    client: &aws_sdk_kms::Client,
    key: &str,
    role: Option<&str>,
) -> anyhow::Result<Option<String>> {
    let about = match client.describe_key().key_id(key).send().await {
        Err(error) if error.code() == Some("NotFoundException") => {
            return Ok(Some("is gone".into()));
        }
        answer => answer.map_err(|error| fault("kms:DescribeKey", key, &error))?.key_metadata,
    };
    let (state, arn) = about.map(|it| (it.key_state, it.arn)).unwrap_or_default();
    if let Some(state) = state.filter(|it| !matches!(it, KeyState::Enabled | KeyState::Updating)) {
        return Ok(Some(format!("is {state}")));
    }
    // KMS shows no key's policy to another account.
    let is_ours = |role: &&str| arn.as_deref().is_none_or(|arn| account(arn) == account(role));
    let Some(role) = role.filter(is_ours) else { return Ok(None) };
    let policy = client
        .get_key_policy()
        .key_id(arn.as_deref().unwrap_or(key))
        .policy_name("default")
        .send()
        .await;
    let policy = policy.map_err(|error| fault("kms:GetKeyPolicy", key, &error))?;
    let policy = serde_json::from_str(policy.policy().unwrap_or_default())?;
    let lacking = NEEDED.into_iter().find(|action| !admits(&policy, role, action));
    Ok(lacking.map(|action| format!("has a policy that does not give the repair role {action}")))
}

/// Conditions are not judged: an allowance under one counts, and a denial under one does not.
fn admits(policy: &Value, role: &str, action: &str) -> bool {
    let account = account(role);
    let is_role = |it: &str| {
        it == "*" || it == role || it == account || it.ends_with(&format!(":{account}:root"))
    };
    let covers = |pattern: &str| WildMatch::new_case_insensitive(pattern).matches(action);
    let applies = |statement: &&Value| {
        names(statement, "Principal", is_role) && names(statement, "Action", covers)
    };
    let mut statements = each(&policy["Statement"]).filter(applies);
    statements.clone().any(|it| it["Effect"] == "Allow")
        && !statements.any(|it| it["Effect"] == "Deny" && it["Condition"].is_null())
}

fn account(arn: &str) -> &str {
    arn.split(':').nth(4).unwrap_or_default()
}

/// Whether an element of a statement has what `fits`, or its `Not` form lacks it.
fn names(statement: &Value, element: &str, fits: impl Fn(&str) -> bool) -> bool {
    let has = |value: &Value| {
        each(value.get("AWS").unwrap_or(value)).filter_map(Value::as_str).any(&fits)
    };
    statement.get(format!("Not{element}")).map_or(has(&statement[element]), |value| !has(value))
}

/// In a policy, a list of one may be written as its member.
fn each(value: &Value) -> std::slice::Iter<'_, Value> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::admits;

    const ROLE: &str = "arn:aws:iam::111122223333:role/repair";

    #[test]
    fn a_policy_admits_the_role_by_its_name_or_its_account_unless_it_is_denied() {
        let say = |effect, who, action| json!({ "Effect": effect, "Principal": { "AWS": who }, "Action": action });
        let root = || say("Allow", json!("arn:aws:iam::111122223333:root"), json!("kms:*"));
        let mut sometimes = say("Deny", json!("*"), json!("kms:*"));
        sometimes["Condition"] = json!({ "Bool": { "aws:SecureTransport": "false" } });
        for (statements, admitted) in [
            (root(), true),
            (
                json!([say("Allow", json!(["other", ROLE]), json!(["kms:Encrypt", "KMS:De*"]))]),
                true,
            ),
            (json!([root(), sometimes]), true),
            (json!([root(), say("Deny", json!(ROLE), json!("kms:Decrypt"))]), false),
            (say("Allow", json!("arn:aws:iam::444455556666:root"), json!("kms:*")), false),
            (
                json!([root(), { "Effect": "Deny", "NotPrincipal": { "AWS": "other" }, "NotAction": "kms:Get*" }]),
                false,
            ),
            (say("Allow", json!(ROLE), json!("kms:Describe*")), false),
        ] {
            assert_eq!(
                admits(&json!({ "Statement": statements }), ROLE, "kms:Decrypt"),
                admitted,
                "{statements}"
            );
        }
    }
}
