//! Credentials, region and the limits that every SDK client shares.

use std::fmt;
use std::time::Duration;

use aws_config::environment::{
    EnvironmentVariableCredentialsProvider, EnvironmentVariableRegionProvider,
};
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{AppName, BehaviorVersion, ConfigLoader, Region, SdkConfig};
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_smithy_http_client::Connector;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_runtime_api::client::http::{
    HttpConnectorSettings, SharedHttpConnector, http_client_fn,
};
use undrift_core::{Fault, FaultKind, Text};

use crate::fault;

/// Marks undrift's own calls in CloudTrail, as `app/undrift` in the user agent.
pub(crate) const APP: &str = "undrift";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// The SDK sends a request twice at most, so that the ledger's count of attempts bounds the
/// number of requests. A call ends well inside the part of a lease that a write must have left.
fn loader() -> ConfigLoader {
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(CONNECT_TIMEOUT)
        .operation_attempt_timeout(Duration::from_secs(5))
        .operation_timeout(Duration::from_secs(12));
    aws_config::defaults(BehaviorVersion::latest())
        .retry_config(RetryConfig::standard().with_max_attempts(2))
        .timeout_config(timeouts.build())
        .app_name(AppName::new(APP).expect("it is plain letters"))
}

/// What a person chose in place of the usual chain.
#[derive(Clone, Debug, Default)]
pub struct SignIn {
    pub profile: Option<String>,
    pub region: Option<String>,
}

impl SignIn {
    /// Loads credentials, region and endpoint.
    pub async fn config(&self) -> Result<SdkConfig, Fault> {
        let mut loader = loader();
        if let Some(region) = &self.region {
            loader = loader.region(Region::new(region.clone()));
        }
        if let Some(profile) = &self.profile {
            loader = loader.profile_name(profile);
        }
        let config = loader.load().await;
        let Some(region) = config.region().cloned() else {
            let message = "no AWS region is set: give --region, set AWS_REGION, or use a profile that has one";
            return Err(Fault::new(FaultKind::Permanent, message));
        };
        let Some(profile) = &self.profile else { return Ok(config) };
        // As in the AWS CLI, the flag outranks keys in the environment, which may be another account's.
        let near = ProviderConfig::without_region().with_region(Some(region));
        let keys = ProfileFileCredentialsProvider::builder()
            .configure(&near)
            .profile_name(profile)
            .build();
        if let Err(CredentialsError::CredentialsNotLoaded(_)) = keys.provide_credentials().await {
            return Err(Fault::new(
                FaultKind::Permanent,
                format!("there is no AWS profile named {profile}, or it has no credentials"),
            ));
        }
        Ok(config.into_builder().credentials_provider(SharedCredentialsProvider::new(keys)).build())
    }
}

/// For a Lambda function, whose environment has its region and keys.
///
/// Left alone, the SDK builds two connectors for each client, and each parses every root
/// certificate. That is most of a cold start, so all the clients share one.
pub async fn function_config() -> SdkConfig {
    let settings = HttpConnectorSettings::builder().connect_timeout(CONNECT_TIMEOUT).build();
    let connector = Connector::builder()
        .connector_settings(settings)
        .proxy_config(ProxyConfig::from_env())
        .tls_provider(Provider::Rustls(CryptoMode::AwsLc))
        .build();
    let connector = SharedHttpConnector::new(connector);
    loader()
        .http_client(http_client_fn(move |_, _| connector.clone()))
        .region(EnvironmentVariableRegionProvider::new())
        .credentials_provider(EnvironmentVariableCredentialsProvider::new())
        .load()
        .await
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
