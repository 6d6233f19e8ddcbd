//! Credentials, region and the limits that every SDK client shares.

use std::fmt;
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{AppName, BehaviorVersion, SdkConfig};
use undrift_core::{Fault, FaultKind, Text};

use crate::fault;

/// Marks undrift's own calls in CloudTrail, as `app/undrift` in the user agent.
pub(crate) const APP: &str = "undrift";

/// Loads credentials, region and endpoint from the usual chain.
///
/// The SDK sends a request twice at most, so that the ledger's count of attempts bounds the
/// number of requests. A call ends well inside the part of a lease that a write must have left.
pub async fn sdk_config() -> Result<SdkConfig, Fault> {
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(Duration::from_secs(3))
        .operation_attempt_timeout(Duration::from_secs(5))
        .operation_timeout(Duration::from_secs(12));
    let config = aws_config::defaults(BehaviorVersion::latest())
        .retry_config(RetryConfig::standard().with_max_attempts(2))
        .timeout_config(timeouts.build())
        .app_name(
            AppName::new(APP)
                .map_err(|error| Fault::new(FaultKind::Permanent, error.to_string()))?,
        )
        .load()
        .await;
    if config.region().is_none() {
        let message = "no AWS region is set: set AWS_REGION, or use a profile that has one";
        return Err(Fault::new(FaultKind::Permanent, message));
    }
    Ok(config)
}

/// The account and region that one deployment or state file covers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub account: String,
    pub region: String,
}

impl Place {
    pub fn of_arn(arn: &str) -> Option<Self> {
        let mut fields = arn.strip_prefix("arn:")?.split(':').skip(2);
        let (region, account) = (fields.next()?.to_owned(), fields.next()?.to_owned());
        Some(Self { account, region })
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AWS account {}, {}", self.account, self.region)
    }
}

/// Whose credentials are in use.
pub struct Caller {
    pub principal: Text,
    pub place: Place,
}

impl Caller {
    /// Asks STS, which needs no permission.
    pub async fn identify(config: &SdkConfig) -> Result<Self, Fault> {
        let answer = aws_sdk_sts::Client::new(config).get_caller_identity().send().await;
        let answer =
            answer.map_err(|error| fault("sts:GetCallerIdentity", "the caller", &error))?;
        Ok(Self {
            principal: answer.arn().unwrap_or("an unknown principal").into(),
            place: Place {
                account: answer.account().unwrap_or_default().to_owned(),
                region: config.region().map(ToString::to_string).unwrap_or_default(),
            },
        })
    }
}
