//! What the shipped template must say, where no emulator checks it.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use undrift_engine::ports::Metric;
use undrift_engine::{Host, MAX_DELIVERIES};
use undrift_tests::repository;

/// The template as JSON, in which `!Ref X` reads as `{"!Ref": "X"}`.
fn template() -> Value {
    let text = std::fs::read_to_string(repository("template.yaml")).unwrap();
    serde_json::to_value(serde_yaml_ng::from_str::<serde_yaml_ng::Value>(&text).unwrap()).unwrap()
}

fn properties(resource: &str) -> Value {
    template()["Resources"][resource]["Properties"].take()
}

fn statements(role: &str) -> Vec<Value> {
    let policies = properties(role)["Policies"].take();
    let lists = policies
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["PolicyDocument"]["Statement"].as_array().unwrap());
    lists.flatten().cloned().collect()
}

fn actions(statement: &Value) -> impl Iterator<Item = &str> {
    statement["Action"].as_array().into_iter().flatten().map(|action| action.as_str().unwrap())
}

#[test]
fn each_role_has_exactly_these_rights_over_secrets() {
    for (role, expected) in [
        ("IntakeRole", &[][..]),
        ("SweepRole", &["ListSecrets"]),
        ("RepairRole", &["DescribeSecret", "RestoreSecret"]),
    ] {
        let statements = statements(role);
        let rights =
            statements.iter().flat_map(actions).filter_map(|it| it.strip_prefix("secretsmanager:"));
        assert_eq!(rights.collect::<BTreeSet<_>>(), expected.iter().copied().collect(), "{role}");
        assert!(properties(role).get("ManagedPolicyArns").is_none());
        for statement in &statements {
            assert!(actions(statement).all(|action| !action.contains('*')), "{statement}");
            let resource = statement["Resource"].to_string();
            if actions(statement).any(|action| {
                action.starts_with("secretsmanager:") && action != "secretsmanager:ListSecrets"
            }) {
                assert!(resource.contains("secret:${SecretPrefix}*"), "{statement}");
            }
            assert_eq!(
                resource == "\"*\"",
                actions(statement).eq(["secretsmanager:ListSecrets"]),
                "{statement}"
            );
        }
    }
}

#[test]
fn the_queue_the_trigger_and_the_engine_agree() {
    let (queue, trigger) = (properties("Jobs"), properties("RepairTrigger"));
    let timeout = properties("Repair")["Timeout"].as_i64().unwrap();
    assert_eq!(trigger["FunctionResponseTypes"], json!(["ReportBatchItemFailures"]));
    assert_eq!(queue["RedrivePolicy"]["maxReceiveCount"], MAX_DELIVERIES);
    assert!(queue["VisibilityTimeout"].as_i64().unwrap() >= 6 * timeout);
    assert!(Host::default().lease.as_secs() > timeout);

    let statements = statements("RepairRole");
    let on_queue = statements.iter().filter(|it| it["Resource"] == trigger["EventSourceArn"]);
    let rights: Vec<_> = on_queue.flat_map(actions).collect();
    for right in ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"] {
        assert!(rights.contains(&right), "the poller needs {right}");
    }
}

#[test]
fn each_rule_may_invoke_its_function_and_no_event_is_lost_in_silence() {
    for (rule, function) in [("SecretEvents", "Intake"), ("SweepSchedule", "Sweep")] {
        let permission = properties(&format!("{function}Permission"));
        assert_eq!(
            properties(rule)["Targets"][0]["Arn"],
            json!({ "!GetAtt": format!("{function}.Arn") })
        );
        assert_eq!(permission["FunctionName"], json!({ "!Ref": function }));
        assert_eq!(permission["SourceArn"], json!({ "!GetAtt": format!("{rule}.Arn") }));
    }
    let dead_letters = json!({ "!GetAtt": "DeadLetters.Arn" });
    assert_eq!(properties("SecretEvents")["Targets"][0]["DeadLetterConfig"]["Arn"], dead_letters);
    assert_eq!(
        properties("IntakeFailures")["DestinationConfig"]["OnFailure"]["Destination"],
        dead_letters
    );
    let allowed = &properties("DeadLettersPolicy")["PolicyDocument"]["Statement"][0];
    assert_eq!(
        allowed["Condition"]["ArnEquals"]["aws:SourceArn"],
        json!({ "!GetAtt": "SecretEvents.Arn" })
    );
    assert_eq!(template()["Parameters"]["EventSource"]["Default"], "aws.secretsmanager");
}

#[test]
fn what_is_stored_is_encrypted_and_the_ledger_outlives_the_stack() {
    for queue in ["Jobs", "DeadLetters"] {
        assert_eq!(properties(queue)["SqsManagedSseEnabled"], true);
    }
    assert_eq!(properties("DeadLetters")["MessageRetentionPeriod"], 14 * 24 * 3600);
    assert_eq!(
        properties("Ledger")["PointInTimeRecoverySpecification"]["PointInTimeRecoveryEnabled"],
        true
    );
    assert_eq!(template()["Resources"]["Ledger"]["DeletionPolicy"], "RetainExceptOnCreate");
}

#[test]
fn the_alarms_watch_metrics_that_are_emitted_at_the_sweeps_own_period() {
    for (alarm, metric) in
        [("SilentSweep", Metric::SweepFinished), ("OverdueWork", Metric::Overdue)]
    {
        assert_eq!(properties(alarm)["MetricName"], format!("{metric:?}"));
    }
    assert_eq!(properties("SilentSweep")["TreatMissingData"], "breaching");
    let template = template();
    for minutes in template["Parameters"]["SweepMinutes"]["AllowedValues"].as_array().unwrap() {
        let period = &template["Mappings"]["SweepPeriod"][minutes.to_string()];
        assert_eq!(period["Seconds"], minutes.as_i64().unwrap() * 60);
        assert!(period["Rate"].as_str().unwrap().starts_with(&format!("rate({minutes} minute")));
    }
}
