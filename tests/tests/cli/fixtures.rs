//! The state file and the snapshots of format 1 open, with the digests that were stored for them.

use serde_json::{Value, json};
use undrift_aws::{Place, SecretsManager};
use undrift_core::{Digests, Snapshot, VersionId};
use undrift_engine::ports::Store;
use undrift_tests::azure::Resource;
use undrift_tests::proxy::Answer;
use undrift_tests::{id, repository};

use crate::Desk;

fn fixture(path: &str) -> Vec<u8> {
    std::fs::read(repository(&format!("tests/fixtures/1/{path}"))).unwrap()
}

#[tokio::test]
async fn the_state_file_opens_with_its_records_snapshots_and_dead_letters() {
    let desk = Desk::new().await;
    desk.shell.write("undrift.db", fixture("undrift.db"));
    let (kept, lost) = (desk.shell.status("prod/db"), desk.shell.status("prod/lost"));
    assert_eq!(
        (&kept["escrow"], kept["snapshots"].as_array().unwrap().len()),
        (&json!("current"), 2)
    );
    assert_eq!(lost["park_reason"], "lost");
    assert!(desk.shell.run("history prod/db").exits(0).stdout.contains("restored"));
    assert!(
        desk.shell.run("dlq redrive --all --json").exits(0).json()["redriven"][0]["id"].is_string()
    );
    desk.shell
        .run("run --once")
        .fails_with(&["is the state of AWS account 123456789012, us-east-1"]);
}

#[tokio::test]
async fn each_clouds_snapshot_opens() {
    let expected: Value = serde_json::from_slice(&fixture("snapshots.json")).unwrap();
    let desk = Desk::new().await;
    desk.proxy.answer("Decrypt", Answer::Body(json!({ "Plaintext": expected["aws"]["data_key"] })));
    let place = Place { account: "123456789012".into(), region: "us-east-1".into() };
    let aws = SecretsManager::new(&desk.account.through(&desk.proxy.endpoint).sdk(), place);
    let azure = Resource::principal(&[]).store(&Resource::new("vaults", &json!({})));
    for (cloud, store) in [("aws", &aws as &dyn Store), ("azure", &azure)] {
        let text = |field: &str| expected[cloud][field].as_str().unwrap();
        let snapshot = Snapshot {
            version: Some(VersionId(text("version").into())),
            sealed: fixture(&format!("snapshots/{cloud}.json")),
        };
        let manifest = store.inspect(&id(text("secret")), &snapshot).await.unwrap();
        let digests: Digests = serde_json::from_value(expected[cloud]["settings"].clone()).unwrap();
        assert!(digests.len() >= 4);
        assert_eq!((manifest.settings, manifest.has_value), (digests, true), "{cloud}");
    }
}
