//! Any bytes as a snapshot of either cloud, and as what is sealed in one: opened or refused, with no
//! panic. Nothing leaves the process: KMS is a stub that knows one key.

#![no_main]

use std::sync::LazyLock;

use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use serde_json::json;
use tokio::runtime::{Builder, Runtime};
use undrift_aws::{Place, SecretsManager};
use undrift_azure_ports::{KeyVault, Session};
use undrift_core::{FaultKind, Snapshot, VersionId};
use undrift_engine::ports::Store;

const KEY: [u8; 32] = [7; 32];
const NAME: &str = "pay/secrets/db";

#[derive(Debug)]
struct Kms;

impl HttpConnector for Kms {
    fn call(&self, _: HttpRequest) -> HttpConnectorFuture {
        let body = json!({ "Plaintext": BASE64.encode(KEY) }).to_string();
        HttpConnectorFuture::ready(Ok(HttpResponse::new(200.try_into().unwrap(), body.into())))
    }
}

static STORES: LazyLock<(Runtime, SecretsManager, KeyVault)> = LazyLock::new(|| {
    let sdk = SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new("r"))
        .credentials_provider(SharedCredentialsProvider::new(Credentials::new(
            "a", "b", None, None, "stub",
        )))
        .http_client(http_client_fn(|_, _| SharedHttpConnector::new(Kms)))
        .build();
    let aws = SecretsManager::new(&sdk, Place { account: "a".into(), region: "r".into() });
    let azure = KeyVault::new(&Session::of_operator().unwrap(), &[]).unwrap();
    (Builder::new_current_thread().enable_time().build().unwrap(), aws, azure)
});

fn sealed(plaintext: &[u8]) -> Vec<u8> {
    let (key, mut buffer) =
        (LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &KEY).unwrap()), plaintext.to_vec());
    let binding = Aad::from(format!("a\nr\n{NAME}\nv1"));
    key.seal_in_place_append_tag(Nonce::assume_unique_for_key([0; 12]), binding, &mut buffer)
        .unwrap();
    json!({ "format": 1, "data_key": "AA==", "nonce": BASE64.encode([0; 12]), "ciphertext": BASE64.encode(buffer) }).to_string().into()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (runtime, aws, azure) = &*STORES;
    let mut cases: Vec<(&dyn Store, _)> = vec![(aws, bytes.to_vec()), (azure, bytes.to_vec())];
    // Only these can get past a plaintext's first line, and each costs a call to the stub.
    if bytes.starts_with(b"{") && bytes.contains(&b'\n') {
        cases.push((aws, sealed(bytes)));
    }
    for (store, sealed) in cases {
        let snapshot = Snapshot { version: Some(VersionId("v1".into())), sealed };
        if let Err(fault) = runtime.block_on(store.inspect(&NAME.parse().unwrap(), &snapshot)) {
            assert_eq!(fault.kind, FaultKind::Permanent, "{fault}");
        }
    }
});
