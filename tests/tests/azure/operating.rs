//! `doctor` and `drill` on a function app, and what a quiet sweep costs it.

use serde_json::{Value, json};
use undrift_tests::azure::actions;
use undrift_tests::function_app::FunctionApp;
use undrift_tests::until;

use crate::DB;

/// What Resource Manager holds of a sound deployment, in its documented shapes, by id.
fn resources() -> Value {
    let rule =
        "/g/providers/Microsoft.EventHub/namespaces/Undrift-Audit/authorizationRules/diagnostics";
    let setting = json!({ "properties": { "eventHubAuthorizationRuleId": rule, "logs": [{ "category": "AuditEvent", "enabled": true }] } });
    let alert = |actions| json!({ "properties": { "enabled": true, "actions": actions } });
    let (on_metric, on_logs) =
        (alert(json!([{ "actionGroupId": GROUP }])), alert(json!({ "actionGroups": [GROUP] })));
    let function =
        |name| json!({ "name": format!("undrift/{name}"), "properties": { "isDisabled": false } });
    json!({
    "/g/providers/Microsoft.KeyVault/vaults/other": {},
    "/g/providers/Microsoft.KeyVault/vaults/other/providers/Microsoft.Insights/diagnosticSettings": { "value": [setting] },
    "/g/providers/Microsoft.KeyVault/vaults/pay": {},
    SETTINGS: { "value": [setting] },
    SITE: { "properties": { "state": "Running" } },
    FUNCTIONS: { "value": (["audit", "grid", "repair", "sweep", "sweep-now"].map(function)) },
    "/g/providers/Microsoft.Insights/metricAlerts/undrift-parked": on_metric,
        "/g/providers/Microsoft.Insights/metricAlerts/undrift-dead-letters": on_metric,
        "/g/providers/Microsoft.Insights/scheduledQueryRules/undrift-overdue-work": on_logs,
        ALERT: on_logs,
    GROUP: { "properties": { "enabled": true, "smsReceivers": [], "emailReceivers": [{ "status": "Enabled" }] } },
    })
}

const SETTINGS: &str =
    "/g/providers/Microsoft.KeyVault/vaults/pay/providers/Microsoft.Insights/diagnosticSettings";
const SITE: &str = "/g/providers/Microsoft.Web/sites/undrift";
const FUNCTIONS: &str = "/g/providers/Microsoft.Web/sites/undrift/functions";
const ALERT: &str = "/g/providers/Microsoft.Insights/scheduledQueryRules/undrift-silent-sweep";
const GROUP: &str = "/g/providers/Microsoft.Insights/actionGroups/undrift";

#[tokio::test]
async fn doctor_finds_each_break() {
    let mut app = FunctionApp::deploy("").await;
    app.shell.environment.push(("FAKE_AZ_RESOURCES", "resources.json".into()));
    app.shell.write("resources.json", resources().to_string());
    app.vault.put(DB);
    app.shell.run("sweep").exits(0);
    assert_eq!(app.shell.complaints(), [""; 0]);

    for (id, pointer, value, check, said) in [
        (SETTINGS, "/value", json!([]), "audit-log", "audit log of pay"),
        (
            SETTINGS,
            "/value/0/properties/logs/0/enabled",
            json!(false),
            "audit-log",
            "audit log of pay",
        ),
        (
            SETTINGS,
            "/value/0/properties/eventHubAuthorizationRuleId",
            json!("/namespaces/siem/"),
            "audit-log",
            "audit log of pay",
        ),
        (SITE, "/properties/state", json!("Stopped"), "trigger", "az functionapp start"),
        (FUNCTIONS, "/value/2/properties/isDisabled", json!(true), "trigger", "missing: repair"),
        (GROUP, "/properties/emailReceivers", json!([]), "subscribers", "reach nobody"),
        (
            GROUP,
            "/properties/emailReceivers/0/status",
            json!("Disabled"),
            "subscribers",
            "reach nobody",
        ),
        (ALERT, "/properties/enabled", json!(false), "subscribers", "reach nobody: silent-sweep;"),
    ] {
        let mut broken = resources();
        *broken[id].pointer_mut(pointer).unwrap() = value;
        app.shell.write("resources.json", broken.to_string());
        app.shell.complains_of(check, &[said]);
    }

    app.shell.write("resources.json", resources().to_string());
    app.other.call("POST /refuse");
    app.tick();
    app.shell.complains_of("sweep", &["could not list other/"]);
}

#[tokio::test]
async fn a_drill_passes_by_the_sweep_and_leaves_nothing_in_the_vault() {
    let app = FunctionApp::deploy("").await;
    app.shell.run("drill --vault pay").fails_with(&["secrets/setSecret", "denied"]);
    let own = ["setSecret/action", "delete", "purge/action"]
        .map(|it| format!("Microsoft.KeyVault/vaults/secrets/{it}"));
    let grant = |own: &[String]| {
        app.operator.send("PATCH", &json!({ "actions": ([&actions(&["read"]), own].concat()) }))
    };
    grant(&own);

    let drill = app.shell.spawn("drill --vault pay --json");
    let canary = until("the canary's deletion", async || {
        Some(app.vault.call("GET /secrets")[0].clone()).filter(|it| it["state"] == "deleted")
    })
    .await;
    assert!(app.tick());
    let result = drill.end().exits(0).json();
    assert_eq!((&result["passed"], &result["repaired_by"]), (&json!(true), &json!("sweep")));
    assert_eq!(
        app.vault.item(&format!("secrets/{}", canary["name"].as_str().unwrap()))["state"],
        "gone"
    );

    grant(&own[..1]);
    let result = app.shell.run("drill --json").exits(1).json();
    assert_eq!((&result["passed"], &result["cleaned_up"]), (&json!(false), &json!(false)));
}

#[tokio::test]
async fn a_quiet_sweep_asks_a_vault_for_its_pages_and_nothing_else() {
    let app = FunctionApp::deploy("").await;
    for number in 0..60 {
        app.vault.put(&format!("secrets/s{number}"));
    }
    app.shell.run("sweep").exits(0);
    app.host.call("POST /pause");
    until("the last job", async || app.bus.messages("jobs", "locked").is_empty().then_some(()))
        .await;
    app.vault.call("DELETE /requests");
    assert!(app.tick());
    // Three pages of 25 live secrets, and one each for the five empty listings.
    assert_eq!(app.vault.call("GET /requests").as_array().unwrap().len(), 3 + 5);
}
