//! What the Secrets Manager adapter makes of answers that no emulator gives.

use serde_json::json;
use undrift_aws::SecretsManager;
use undrift_core::{FaultKind, Identity, Observation, Owner};
use undrift_engine::ports::Store;
use undrift_tests::account::Account;
use undrift_tests::id;
use undrift_tests::proxy::{Answer, Proxy};

const ARN: &str = "arn:aws:secretsmanager:us-east-1:111122223333:secret:prod/db-Ab12Cd";

pub async fn behind_proxy() -> (Proxy, SecretsManager, Account) {
    let account = Account::on_moto().await;
    let proxy = Proxy::to(&account.endpoint);
    let store = SecretsManager::new(&account.through(&proxy.endpoint).sdk(), account.place());
    (proxy, store, account)
}

#[tokio::test]
async fn only_not_found_means_gone() {
    let (proxy, store, _) = behind_proxy().await;
    for (status, code, kind) in [
        (400, "AccessDeniedException", FaultKind::Denied),
        (400, "ThrottlingException", FaultKind::Waiting),
        (500, "InternalServiceError", FaultKind::Transient),
        (404, "UnknownOperationException", FaultKind::Permanent),
    ] {
        proxy.answer("DescribeSecret", Answer::Error(status, code));
        let Observation::Unreadable(fault) = store.observe(&id("prod/db")).await else {
            panic!("{code}")
        };
        assert_eq!(fault.kind, kind);
        for part in ["secretsmanager:DescribeSecret on prod/db", code, "The proxy says so", "req-1"]
        {
            assert!(fault.message.as_str().contains(part), "{fault}");
        }
    }
}

#[tokio::test]
async fn a_restore_is_of_the_full_arn_and_an_arn_is_never_taken_for_a_name() {
    let (proxy, store, _) = behind_proxy().await;
    assert!(matches!(store.observe(&id(ARN)).await, Observation::Unreadable(_)));
    assert_eq!(proxy.count("DescribeSecret"), 0);

    proxy.answer("RestoreSecret", Answer::Error(400, "InvalidRequestException"));
    let fault = store.recover(&id("prod/db"), &Identity(ARN.into())).await.unwrap_err();
    assert!(fault.kind == FaultKind::Conflict && fault.message.as_str().contains(ARN), "{fault}");
}

#[tokio::test]
async fn a_replica_and_a_services_secret_have_an_owner_and_a_primary_has_none() {
    let (proxy, store, _) = behind_proxy().await;
    proxy.answer("GetResourcePolicy", Answer::Body(json!({})));
    for (key, value, owner) in [
        ("PrimaryRegion", "us-east-1", None),
        ("PrimaryRegion", "eu-west-1", Some(Owner::Primary("eu-west-1".into()))),
        ("OwningService", "rds", Some(Owner::Service("rds".into()))),
    ] {
        proxy.answer(
            "DescribeSecret",
            Answer::Body(json!({ "ARN": ARN, "Name": "prod/db", key: value })),
        );
        assert_eq!(store.observe(&id("prod/db")).await.secret().unwrap().owner, owner);
    }
}
