//! The parts of a stack that AWS lets fall silent.

use aws_config::Region;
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
    for trail in trails.trail_list() {
        let arn = trail.trail_arn().unwrap_or_default();
        let home = trail.home_region.clone().map(Region::new).or(found.sdk.region().cloned());
        let client = aws_sdk_cloudtrail::Client::new(&found.sdk.to_builder().region(home).build());
        let logs = async {
            let status = client.get_trail_status().name(arn).send().await;
            let status = status.map_err(|error| fault("cloudtrail:GetTrailStatus", arn, &error))?;
            if status.is_logging() != Some(true) {
                return Ok(None);
            }
            match client.get_event_selectors().trail_name(arn).send().await {
                Ok(selectors) => Ok(selects_writes(&selectors).then_some("logs write events")),
                // A member account may not be shown them, whatever its rights.
                Err(_) if trail.is_organization_trail() == Some(true) => Ok(Some(
                    "is the organization's and is logging; which events it selects cannot be read from here",
                )),
                Err(error) => {
                    Err(anyhow::Error::from(fault("cloudtrail:GetEventSelectors", arn, &error)))
                }
            }
        };
        match logs.await {
            Ok(Some(does)) => return Ok(Finding::ok(format!("{arn} {does}"))),
            Ok(None) => {}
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
    let client = aws_sdk_eventbridge::Client::new(&found.sdk);
    let rule = client.describe_rule().name(name).send().await;
    let targets = client.list_targets_by_rule().rule(name).send().await;
    let targets = targets.map_err(|error| fault("events:ListTargetsByRule", name, &error))?;
    Ok(match rule.map_err(|error| fault("events:DescribeRule", name, &error))?.state {
        Some(RuleState::Disabled) | None => Finding::problem(
            format!("{name} is disabled, so {loss}"),
            format!("aws events enable-rule --name {name}"),
        ),
        Some(_) if targets.targets().is_empty() => Finding::problem(
            format!("{name} has no target, so {loss}"),
            "put its function back with `aws events put-targets`; the stack's drift detection shows which",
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
