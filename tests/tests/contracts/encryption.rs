//! What the Secrets Manager adapter seals, and the requests with which it puts that back.

use serde_json::json;
use undrift_aws::{AccountRegion, SecretsManager};
use undrift_core::{FaultKind, RESTORING_TAG, Reapply, SecretMetadata, SettingKey};
use undrift_engine::ports::Store;
use undrift_tests::id;
use undrift_tests::leak::{MARKER, assert_clean};
use undrift_tests::proxy::Answer;
use undrift_tests::scenario::DB;

use crate::secrets_manager::behind_proxy;
use crate::{live, whole};

pub fn parts(secret: &SecretMetadata, settings: &[SettingKey], value: bool) -> Reapply {
    let settings = settings.iter().cloned().collect();
    Reapply { identity: secret.identity.clone(), settings, value, current: secret.version.clone() }
}

#[tokio::test]
async fn the_largest_string_and_binary_values_each_return_in_their_own_field() {
    let (_proxy, store, account) = behind_proxy().await;
    let (client, key) = (account.secrets(), account.create_key().await);
    let text = format!("{MARKER}\n\"é\\{}", "x".repeat(65_536 - MARKER.len() - 5));
    let bytes: Vec<u8> = MARKER.bytes().chain((0..=255).cycle()).take(65_536).collect();
    for (name, text, bytes) in [("text", Some(text), None), ("bytes", None, Some(bytes.into()))] {
        let create = client.create_secret().name(name).set_secret_string(text.clone());
        let made = create.set_secret_binary(bytes.clone()).send().await.unwrap();
        let order = whole(&live(&store, name).await, &key);
        let snapshot = store.snapshot(&id(name), &order, None).await.unwrap();
        assert_clean("a snapshot", &snapshot.bytes);
        account.force_delete(name).await;
        store.recreate(&id(name), &snapshot).await.unwrap();

        let back = client.get_secret_value().secret_id(name).send().await.unwrap();
        assert!(
            (back.secret_string, back.secret_binary, back.version_id)
                == (text, bytes, made.version_id)
        );
    }
}

#[tokio::test]
async fn a_snapshot_opens_only_in_its_own_account_and_region_under_a_working_key() {
    let (proxy, store, account) = behind_proxy().await;
    account.create(DB, MARKER, &[]).await;
    let order = whole(&live(&store, DB).await, &account.create_key().await);
    let snapshot = store.snapshot(&id(DB), &order, None).await.unwrap();
    for place in [
        AccountRegion { account: "444455556666".into(), ..account.place() },
        AccountRegion { region: "eu-west-1".into(), ..account.place() },
    ] {
        let fault = SecretsManager::new(&account.sdk(), place)
            .inspect(&id(DB), &snapshot)
            .await
            .unwrap_err();
        assert!(
            fault.message.as_str().contains("encrypted for another account, region"),
            "{fault}"
        );
    }

    proxy.answer("Decrypt", Answer::Error(400, "DisabledException"));
    let fault = store.recreate(&id(DB), &snapshot).await.unwrap_err();
    assert!(
        fault.kind == FaultKind::Permanent && fault.message.as_str().contains("DisabledException")
    );
    assert_eq!(proxy.count("CreateSecret"), 0);
}

#[tokio::test]
async fn a_customer_key_that_is_disabled_is_named_and_no_other_is_used() {
    let (proxy, store, account) = behind_proxy().await;
    let theirs = account.create_key().await;
    let create = account.secrets().create_secret().name(DB).secret_string(MARKER);
    create.kms_key_id(&theirs).send().await.unwrap();
    let order = whole(&live(&store, DB).await, &account.create_key().await);
    let snapshot = store.snapshot(&id(DB), &order, None).await.unwrap();
    account.force_delete(DB).await;
    account.kms().disable_key().key_id(&theirs).send().await.unwrap();

    let fault = store.recreate(&id(DB), &snapshot).await.unwrap_err();
    assert!(
        fault.kind == FaultKind::Permanent && fault.message.as_str().contains(&theirs),
        "{fault}"
    );
    assert_eq!(proxy.count("CreateSecret"), 0);
}

#[tokio::test]
async fn a_policy_and_a_replica_return_under_the_new_arn() {
    let (proxy, store, account) = behind_proxy().await;
    let arn = account.create(DB, MARKER, &[]).await;
    account.put_policy(&arn).await;
    let replica =
        aws_sdk_secretsmanager::types::ReplicaRegionType::builder().region("eu-west-1").build();
    let client = account.secrets();
    client
        .replicate_secret_to_regions()
        .secret_id(DB)
        .add_replica_regions(replica)
        .send()
        .await
        .unwrap();
    let before = live(&store, DB).await;
    let snapshot =
        store.snapshot(&id(DB), &whole(&before, &account.create_key().await), None).await.unwrap();
    client
        .remove_regions_from_replication()
        .secret_id(DB)
        .remove_replica_regions("eu-west-1")
        .send()
        .await
        .unwrap();
    account.force_delete(DB).await;

    store.recreate(&id(DB), &snapshot).await.unwrap();
    let bare = live(&store, DB).await;
    assert_eq!(
        (bare.version.as_ref(), &bare.tags[RESTORING_TAG]),
        (None, &before.version.as_ref().unwrap().restoring_tag())
    );
    let missing = [
        SettingKey::Policy,
        SettingKey::Tag(RESTORING_TAG.into()),
        SettingKey::Replica("eu-west-1".into()),
    ];
    store.reapply(&id(DB), &snapshot, &parts(&bare, &missing, true)).await.unwrap();
    assert_eq!(account.policy(DB).await, Some(account.policy_for(bare.identity.0.as_str())));
    assert_eq!(
        undrift_core::digests(&live(&store, DB).await.settings),
        undrift_core::digests(&before.settings)
    );
    assert_eq!(proxy.requests("PutResourcePolicy")[0]["BlockPublicPolicy"], true);
}

#[tokio::test]
async fn rotation_is_put_back_without_rotating_and_with_one_schedule() {
    let (proxy, store, account) = behind_proxy().await;
    let arn = account.create(DB, MARKER, &[]).await;
    let version = live(&store, DB).await.version.unwrap().0.to_string();
    proxy.answer(
        "DescribeSecret",
        Answer::Body(json!({
            "ARN": arn, "Name": DB, "VersionIdsToStages": { version: ["AWSCURRENT"] },
            "RotationEnabled": true, "RotationLambdaARN": "arn:rotate",
            "RotationRules": { "AutomaticallyAfterDays": 1, "ScheduleExpression": "rate(4 hours)" },
        })),
    );
    let secret = live(&store, DB).await;
    let snapshot =
        store.snapshot(&id(DB), &whole(&secret, &account.create_key().await), None).await.unwrap();
    proxy.answer("RotateSecret", Answer::Error(400, "AccessDeniedException"));
    let fault = store
        .reapply(&id(DB), &snapshot, &parts(&secret, &[SettingKey::Rotation], false))
        .await
        .unwrap_err();

    let sent = proxy.requests("RotateSecret").remove(0);
    assert_eq!(sent["RotateImmediately"], false);
    assert_eq!(sent["RotationRules"], json!({ "ScheduleExpression": "rate(4 hours)" }));
    assert!(fault.message.as_str().contains("its rotation function arn:rotate is gone"), "{fault}");
}

#[tokio::test]
async fn a_value_goes_back_by_its_label_or_from_escrow_and_a_quota_is_named() {
    let (proxy, store, account) = behind_proxy().await;
    account.create(DB, MARKER, &[]).await;
    let before = live(&store, DB).await;
    let snapshot =
        store.snapshot(&id(DB), &whole(&before, &account.create_key().await), None).await.unwrap();
    let newer = account.put_value(DB, &format!("{MARKER}-2")).await;
    let parts = parts(&live(&store, DB).await, &[], true);

    proxy.answer("UpdateSecretVersionStage", Answer::Error(400, "LimitExceededException"));
    let fault = store.reapply(&id(DB), &snapshot, &parts).await.unwrap_err();
    assert!(
        fault.kind == FaultKind::Permanent && fault.message.as_str().contains("20 staging labels")
    );
    assert_eq!(proxy.requests("UpdateSecretVersionStage")[0]["RemoveFromVersionId"], newer);
    assert!(proxy.requests("Decrypt").is_empty());

    // The store has dropped the old version.
    let labelled = json!({ "VersionIdsToStages": { &newer: ["AWSCURRENT"] } });
    proxy.answer("DescribeSecret", Answer::Body(labelled));
    proxy.answer(
        "ListSecretVersionIds",
        Answer::Body(
            json!({ "Versions": [{ "VersionId": newer, "VersionStages": ["AWSCURRENT"] }] }),
        ),
    );
    proxy.answer("PutSecretValue", Answer::Body(json!({})));
    store.reapply(&id(DB), &snapshot, &parts).await.unwrap();
    let sent = proxy.requests("PutSecretValue").remove(0);
    assert_eq!(sent["ClientRequestToken"], before.version.unwrap().0.as_str());
    assert_eq!(sent["SecretString"], MARKER);
}
