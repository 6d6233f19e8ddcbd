//! What the Parameter Store adapter makes of refusals, and of what only the fake has.

use serde_json::json;
use undrift_aws::{ParameterStore, RateShare};
use undrift_core::{Config, FaultKind, Observation, Reapply, SettingKey};
use undrift_engine::ports::Store;
use undrift_tests::account::Account;
use undrift_tests::id;
use undrift_tests::leak::{self, MARKER};
use undrift_tests::parameters::{Parameters, policies};
use undrift_tests::proxy::{Answer, Proxy};
use undrift_tests::ssm::{Behaviour, FakeSsm};

use crate::store::search;
use crate::{live, whole};

const DB: &str = "ssm:/prod/db";

pub fn unpaced(account: &Account) -> ParameterStore {
    let store = ParameterStore::new(&account.sdk(), account.place(), RateShare::Whole);
    let mut config = Config::default();
    config.ssm.max_calls_per_second = 1000.0;
    store.configure(&config);
    store
}

async fn fake() -> FakeSsm {
    FakeSsm::new(&Account::on_moto().await, Behaviour::OTHER)
}

#[tokio::test]
async fn only_an_unknown_resource_means_gone_and_no_refusal_quotes_a_value() {
    let ssm = fake().await;
    let proxy = Proxy::to(&ssm.account.endpoint);
    let store = || unpaced(&ssm.account.through(&proxy.endpoint));
    ssm.put_parameter("/prod/db", &[], &json!({ "Tier": "Advanced" }));
    for operation in ["ListTagsForResource", "DescribeParameters", "GetResourcePolicies"] {
        for (status, code, kind) in [
            (400, "AccessDeniedException", FaultKind::Denied),
            (400, "ThrottlingException", FaultKind::Waiting),
            (500, "InternalServerError", FaultKind::Transient),
        ] {
            proxy.answer(operation, Answer::Error(status, code));
            let seen = store().observe(&id(DB)).await;
            let Observation::Unreadable(fault) = seen else { panic!("{operation} {code}") };
            assert!(fault.kind == kind && fault.message.as_str().contains(operation), "{fault}");
        }
        proxy.heal();
    }
    proxy.answer("DescribeParameters", Answer::Body(json!({ "Parameters": [] })));
    assert_eq!(store().observe(&id(DB)).await, Observation::InTransition);
    proxy.heal();

    let spec = whole(&live(&store(), DB).await, &ssm.account.create_key().await);
    let snapshot = store().snapshot(&id(DB), &spec, None).await.unwrap();
    for (status, code, kind) in [
        (400, "ParameterPatternMismatchException", FaultKind::Permanent),
        (500, "InternalServerError", FaultKind::Transient),
    ] {
        let refusal = json!({ "__type": code, "message": format!("'{MARKER}' was refused") });
        proxy.answer("PutParameter", Answer::Status(status, refusal));
        let fault = store().recreate(&id(DB), &snapshot).await.unwrap_err();
        leak::assert_clean("a fault", format!("{fault:?}"));
        assert_eq!(fault.kind, kind);
    }
    assert_eq!(proxy.count("PutParameter"), 2, "a put is never sent again without a read");
}

#[tokio::test]
async fn a_search_needs_every_tag_and_an_empty_value_is_not_sent() {
    let ssm = fake().await;
    for (name, tags) in [
        ("both", &[("undrift", "Protect"), ("team", "")][..]),
        ("/one", &[("undrift", "protect")]),
        ("/other", &[("undrift", "off"), ("team", "")]),
    ] {
        ssm.put_parameter(name, tags, &json!({}));
    }
    let tags = [("undrift".into(), "protect".into()), ("team".into(), String::new())].into();
    assert_eq!(search(&unpaced(&ssm.account), &tags).await, [id("ssm:/both")]);
}

#[tokio::test]
async fn a_put_of_settings_keeps_the_live_value_and_never_makes_it_plain() {
    let ssm = fake().await;
    let (store, key) = (unpaced(&ssm.account), ssm.account.create_key().await);
    ssm.put_parameter("/prod/db", &[], &json!({ "Type": "String", "Description": "ours" }));
    let spec = whole(&live(&store, DB).await, &key);
    let snapshot = store.snapshot(&id(DB), &spec, None).await.unwrap();
    let next_year = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(9000);
    let theirs = json!({
        "Value": format!("{MARKER} {}", "x".repeat(5000)), "Type": "SecureString", "KeyId": key,
        "Description": "theirs", "Tier": "Advanced", "Policies": policies(next_year),
    });
    ssm.overwrite("/prod/db", &theirs);
    let put_back = async |settings: &[SettingKey]| {
        let now = live(&store, DB).await;
        let (current, settings) = (now.stored_id(), settings.iter().cloned().collect());
        let parts = Reapply { identity: now.identity, settings, value: false, current };
        store.reapply(&id(DB), &snapshot, &parts).await
    };

    let mut expected = ssm.contents("/prod/db");
    assert_eq!(
        put_back(&[SettingKey::Type, SettingKey::Key]).await.unwrap_err().kind,
        FaultKind::Permanent
    );
    put_back(&[SettingKey::Description, SettingKey::Expiration, SettingKey::Notifications])
        .await
        .unwrap();
    (expected["Description"], expected["Policies"]) = (json!("ours"), json!([]));
    assert_eq!((ssm.contents("/prod/db"), ssm.history("/prod/db").len()), (expected, 3));
}

#[tokio::test]
async fn no_tag_or_policy_is_written_to_a_parameter_whose_version_changed_after_the_read() {
    let ssm = fake().await;
    let (store, key) = (unpaced(&ssm.account), ssm.account.create_key().await);
    ssm.put_parameter(
        "/prod/db",
        &[("team", "ours")],
        &json!({ "Tier": "Advanced", "KeyId": key }),
    );
    ssm.share("/prod/db", "222222222222");
    let ours = live(&store, DB).await;
    let snapshot = store.snapshot(&id(DB), &whole(&ours, &key), None).await.unwrap();
    ssm.overwrite("/prod/db", &json!({ "Value": format!("{MARKER} of theirs") }));
    ssm.tag_parameter("/prod/db", "team", "theirs");
    let theirs = ssm.contents("/prod/db");
    for setting in [SettingKey::Tag("team".into()), SettingKey::Policy] {
        let (identity, current) = (ours.identity.clone(), ours.stored_id());
        let parts = Reapply { identity, settings: [setting].into(), value: false, current };
        let fault = store.reapply(&id(DB), &snapshot, &parts).await.unwrap_err();
        assert_eq!((fault.kind, ssm.contents("/prod/db")), (FaultKind::Conflict, theirs.clone()));
    }
}
