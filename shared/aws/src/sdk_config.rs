//! The timeouts, retries and HTTP client that all SDK clients share.

use std::time::Duration;

use aws_config::environment::{
    EnvironmentVariableCredentialsProvider, EnvironmentVariableRegionProvider,
};
use aws_config::profile::credentials;
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{AppName, BehaviorVersion, ConfigLoader, SdkConfig};
use aws_smithy_http_client::Connector;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext};
use aws_smithy_runtime_api::client::http::{
    HttpConnectorSettings, SharedHttpClient, SharedHttpConnector, http_client_fn,
};

/// Marks undrift's own calls in CloudTrail, as `app/undrift` in the user agent.
pub(crate) const APP: &str = "undrift";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// The SDK sends a request twice at most, so that the ledger's count of attempts bounds the
/// number of requests. A batch lasts as long as its slowest job, so with the default wait of up to a
/// second one throttled call would leave its worker idle.
fn retries() -> RetryConfig {
    RetryConfig::standard().with_max_attempts(2).with_initial_backoff(Duration::from_millis(500))
}

/// A call must time out well before the lease on the record expires.
fn timeouts() -> TimeoutConfig {
    TimeoutConfig::builder()
        .connect_timeout(CONNECT_TIMEOUT)
        .operation_attempt_timeout(Duration::from_secs(5))
        .operation_timeout(Duration::from_secs(12))
        .build()
}

pub(crate) fn loader() -> ConfigLoader {
    aws_config::defaults(BehaviorVersion::latest())
        .retry_config(retries())
        .timeout_config(timeouts())
        .app_name(AppName::new(APP).expect("the name has only letters"))
}

/// All SDK clients that get this HTTP client share one connector.
pub(crate) fn https_client(tls: TlsContext) -> SharedHttpClient {
    let settings = HttpConnectorSettings::builder().connect_timeout(CONNECT_TIMEOUT).build();
    let connector = Connector::builder()
        .connector_settings(settings)
        .proxy_config(ProxyConfig::from_env())
        .tls_provider(Provider::Rustls(CryptoMode::AwsLc))
        .tls_context(tls)
        .build();
    let connector = SharedHttpConnector::new(connector);
    http_client_fn(move |_, _| connector.clone())
}

/// The SDK configuration of a Lambda function, with the region and keys from its environment.
///
/// By default the SDK builds two connectors for each client, and each parses every root
/// certificate. That takes most of a cold start, so all the clients share one connector.
pub async fn function_config() -> SdkConfig {
    loader()
        .http_client(https_client(TlsContext::default()))
        .region(EnvironmentVariableRegionProvider::new())
        .credentials_provider(EnvironmentVariableCredentialsProvider::new())
        .load()
        .await
}

/// The SDK's profile provider, with the same region, limits and HTTP client as `config`.
pub(crate) fn profile_provider(config: &SdkConfig) -> credentials::Builder {
    let mut settings = ProviderConfig::without_region()
        .with_region(config.region().cloned())
        .with_behavior_version(Some(BehaviorVersion::latest()))
        .with_retry_config(retries())
        .with_timeout_config(timeouts());
    if let Some(http) = config.http_client() {
        settings = settings.with_http_client(http);
    }
    credentials::Builder::default().configure(&settings)
}

/// An empty variable counts as not set.
pub(crate) fn env_var(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
