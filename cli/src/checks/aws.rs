//! The parts of a stack that AWS lets fall silent.

use aws_sdk_cloudtrail::operation::get_event_selectors::GetEventSelectorsOutput;
use aws_sdk_cloudtrail::types::{AdvancedFieldSelector, ReadWriteType};
use aws_sdk_eventbridge::types::RuleState;
use undrift_aws::fault;

use super::{Checked, Finding};
use crate::deployed::AwsStack;

/// The answer includes the trails of other regions, and of the organization, that log this one.
pub async fn trail(found: &AwsStack) -> Checked {
    let client = aws_sdk_cloudtrail::Client::new(&found.sdk);
    let trails = client.describe_trails().include_shadow_trails(true).send().await;
    let trails = trails.map_err(|error| fault("cloudtrail:DescribeTrails", "*", &error))?;
    let mut unread = None;
    for arn in trails.trail_list().iter().filter_map(|trail| trail.trail_arn()) {
        let logs = async {
            let status = client.get_trail_status().name(arn).send().await;
            let status = status.map_err(|error| fault("cloudtrail:GetTrailStatus", arn, &error))?;
            let selectors = client.get_event_selectors().trail_name(arn).send().await;
            let selectors =
                selectors.map_err(|error| fault("cloudtrail:GetEventSelectors", arn, &error))?;
            anyhow::Ok(status.is_logging() == Some(true) && selects_writes(&selectors))
        };
        match logs.await {
            Ok(true) => return Ok(Finding::ok(format!("{arn} logs write events"))),
            Ok(false) => {}
            Err(error) => unread = Some(error),
        }
    }
    unread.map_or(
        Ok(Finding::problem(
            "no trail logs this region's write events, so a deletion waits for the next sweep",
            "start a trail that logs management events, or deploy with CreateTrail=true",
        )),
        Err,
    )
}

fn selects_writes(selectors: &GetEventSelectorsOutput) -> bool {
    let plain = selectors.event_selectors().iter().any(|it| {
        it.include_management_events() != Some(false)
            && it.read_write_type() != Some(&ReadWriteType::ReadOnly)
    });
    let passes = |field: &AdvancedFieldSelector| {
        let ours = match field.field() {
            "eventCategory" => "Management",
            "readOnly" => "false",
            "eventSource" => "secretsmanager.amazonaws.com",
            _ => return true,
        }
        .to_owned();
        (field.equals().is_empty() || field.equals().contains(&ours))
            && !field.not_equals().contains(&ours)
    };
    plain
        || selectors
            .advanced_event_selectors()
            .iter()
            .any(|it| it.field_selectors().iter().all(passes))
}

/// `loss` says what does not happen while the rule is off.
pub async fn rule(found: &AwsStack, name: &str, loss: &str) -> Checked {
    let rule = aws_sdk_eventbridge::Client::new(&found.sdk).describe_rule().name(name).send().await;
    Ok(match rule.map_err(|error| fault("events:DescribeRule", name, &error))?.state {
        Some(RuleState::Disabled) | None => Finding::problem(
            format!("{name} is disabled, so {loss}"),
            format!("aws events enable-rule --name {name}"),
        ),
        Some(_) => Finding::ok("it is enabled"),
    })
}

pub async fn trigger(found: &AwsStack) -> Checked {
    let id = &found.repair_trigger;
    let mapping =
        aws_sdk_lambda::Client::new(&found.sdk).get_event_source_mapping().uuid(id).send().await;
    let mapping = mapping.map_err(|error| fault("lambda:GetEventSourceMapping", id, &error))?;
    Ok(match mapping.state().unwrap_or("in no state") {
        "Enabled" | "Enabling" | "Updating" => Finding::ok("it is enabled"),
        state => Finding::problem(
            format!("it is {}, so jobs are queued and nothing is repaired", state.to_lowercase()),
            format!("aws lambda update-event-source-mapping --uuid {id} --enabled"),
        ),
    })
}

pub async fn subscribers(found: &AwsStack) -> Checked {
    let topic = &found.stack.topic;
    let request =
        aws_sdk_sns::Client::new(&found.sdk).list_subscriptions_by_topic().topic_arn(topic);
    let all = request.into_paginator().items().send().try_collect().await;
    let all = all.map_err(|error| fault("sns:ListSubscriptionsByTopic", topic, &error))?;
    // Until it is confirmed, a subscription has a word where its ARN would be.
    let confirmed =
        all.iter().filter(|it| it.subscription_arn().is_some_and(|arn| arn.starts_with("arn:")));
    Ok(match (confirmed.count(), all.len()) {
        (0, 0) => Finding::problem(
            "nobody is subscribed, so notices and alarms go nowhere",
            format!("deploy with NoticeEmail or WebhookSecretArn, or subscribe to {topic}"),
        ),
        (0, _) => Finding::problem(
            "no subscription is confirmed, so notices and alarms go nowhere",
            "open the link in the e-mail from AWS Notifications",
        ),
        (count, _) => Finding::ok(format!("{count} confirmed")),
    })
}
