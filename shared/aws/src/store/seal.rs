//! Sealing and opening snapshots: a KMS data key and AES-256-GCM. `docs/escrow.md` has the format.

use std::collections::{BTreeMap, HashMap};

use aws_lc_rs::aead::{AES_256_GCM, Aad, Nonce, RandomizedNonceKey};
use aws_sdk_kms::types::DataKeySpec;
use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use secrecy::zeroize::Zeroizing;
use secrecy::{ExposeSecret, SecretSlice};
use serde::{Deserialize, Serialize};
use undrift_core::{
    Aspect, Fault, FaultKind, Manifest, SecretId, Snapshot, VersionId, digests, format,
};

use super::settings;
use crate::{Place, fault};

/// A secret's value. It has no `Debug` or `Display`, and is zeroed when dropped.
pub struct Value {
    kind: Kind,
    bytes: SecretSlice<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    String,
    Binary,
}

impl Value {
    pub fn text(text: String) -> Self {
        Self::new(Kind::String, Zeroizing::new(text).as_bytes())
    }

    pub fn binary(bytes: Vec<u8>) -> Self {
        Self::new(Kind::Binary, &Zeroizing::new(bytes))
    }

    fn new(kind: Kind, bytes: &[u8]) -> Self {
        Self { kind, bytes: bytes.to_vec().into() }
    }

    /// `SecretString` and `SecretBinary` for a request, of which one is set.
    pub fn fields(&self) -> (Option<String>, Option<aws_sdk_kms::primitives::Blob>) {
        let bytes = self.bytes.expose_secret();
        match self.kind {
            Kind::String => (Some(String::from_utf8_lossy(bytes).into_owned()), None),
            Kind::Binary => (None, Some(bytes.into())),
        }
    }
}

pub struct Contents {
    /// The secret that the settings were written for.
    pub(crate) arn: String,
    pub(crate) settings: BTreeMap<Aspect, String>,
    pub(crate) value: Option<Value>,
}

impl Contents {
    pub(crate) fn empty(arn: &str) -> Self {
        Self { arn: arn.to_owned(), settings: BTreeMap::new(), value: None }
    }

    pub fn read(plaintext: &[u8]) -> Result<Self, Fault> {
        let line = plaintext.iter().position(|byte| *byte == b'\n').ok_or_else(damaged)?;
        let Header { arn, settings, value } =
            serde_json::from_slice(&plaintext[..line]).map_err(|_| damaged())?;
        Ok(Self {
            arn,
            settings,
            value: value.map(|kind| Value::new(kind, &plaintext[line + 1..])),
        })
    }

    pub fn manifest(self) -> Manifest {
        let settings = digests(&settings::weigh(self.settings, &self.arn));
        Manifest { settings, has_value: self.value.is_some() }
    }

    /// The same contents for a secret with another ARN, which its policy may name.
    pub(crate) fn moved_to(mut self, arn: &str) -> Self {
        if let Some(policy) = self.settings.get_mut(&Aspect::Policy) {
            // JSON may have each `/` escaped.
            *policy = policy.replace(&self.arn, arn).replace(&self.arn.replace('/', "\\/"), arn);
        }
        Self { arn: arn.to_owned(), ..self }
    }
}

/// The first line of the plaintext. The value's own bytes follow it.
#[derive(Serialize, Deserialize)]
struct Header {
    arn: String,
    settings: BTreeMap<Aspect, String>,
    value: Option<Kind>,
}

/// Each field is base64.
#[derive(Serialize, Deserialize)]
struct Envelope {
    data_key: String,
    nonce: String,
    ciphertext: String,
}

/// An envelope's fields, as bytes.
pub struct Sealed {
    data_key: Vec<u8>,
    nonce: Nonce,
    buffer: Zeroizing<Vec<u8>>,
}

impl Sealed {
    pub fn read(stored: &[u8]) -> Result<Self, Fault> {
        let envelope: Envelope = format::decode(&String::from_utf8_lossy(stored))
            .map_err(|cause| refused(format!("it cannot be read, as {cause}")))?;
        let field = |text: &str| BASE64.decode(text).map_err(|_| damaged());
        Ok(Self {
            data_key: field(&envelope.data_key)?,
            nonce: Nonce::try_assume_unique_for_key(&field(&envelope.nonce)?)
                .map_err(|_| damaged())?,
            buffer: Zeroizing::new(field(&envelope.ciphertext)?),
        })
    }
}

/// What a snapshot is bound to: the KMS encryption context, and the cipher's associated data.
struct Binding([(&'static str, String); 4]);

impl Binding {
    fn context(&self) -> HashMap<String, String> {
        self.0.iter().map(|(key, value)| ((*key).to_owned(), value.clone())).collect()
    }

    fn aad(&self) -> Aad<String> {
        Aad::from(self.0.each_ref().map(|(_, value)| value.as_str()).join("\n"))
    }
}

pub struct Sealer {
    pub kms: aws_sdk_kms::Client,
    pub place: Place,
}

/// A fresh key, for one snapshot.
pub struct DataKey {
    cipher: RandomizedNonceKey,
    wrapped: Vec<u8>,
    binding: Binding,
    version: Option<VersionId>,
}

impl Sealer {
    fn binding(&self, secret: &SecretId, version: Option<&VersionId>) -> Binding {
        Binding([
            ("undrift:account", self.place.account.clone()),
            ("undrift:region", self.place.region.clone()),
            ("undrift:name", secret.to_string()),
            ("undrift:version", version.map_or("none".to_owned(), |it| it.0.to_string())),
        ])
    }

    pub async fn data_key(
        &self,
        key: &str,
        secret: &SecretId,
        version: Option<&VersionId>,
    ) -> Result<DataKey, Fault> {
        let binding = self.binding(secret, version);
        let request = self.kms.generate_data_key().key_id(key).key_spec(DataKeySpec::Aes256);
        let answer = request.set_encryption_context(Some(binding.context())).send().await;
        let answer = answer.map_err(|error| fault("kms:GenerateDataKey", key, &error))?;
        let wrapped = answer.ciphertext_blob.unwrap_or_default().into_inner();
        Ok(DataKey {
            cipher: cipher(answer.plaintext)?,
            wrapped,
            binding,
            version: version.cloned(),
        })
    }

    pub async fn open(&self, secret: &SecretId, snapshot: &Snapshot) -> Result<Contents, Fault> {
        let binding = self.binding(secret, snapshot.version.as_ref());
        let Sealed { data_key, nonce, mut buffer } = Sealed::read(&snapshot.sealed)?;
        let request = self.kms.decrypt().ciphertext_blob(data_key.into());
        let key = match request.set_encryption_context(Some(binding.context())).send().await {
            Ok(answer) => cipher(answer.plaintext)?,
            Err(error)
                if error.as_service_error().is_some_and(
                    aws_sdk_kms::operation::decrypt::DecryptError::is_invalid_ciphertext_exception,
                ) =>
            {
                return Err(damaged());
            }
            Err(error) => return Err(fault("kms:Decrypt", "the escrow key", &error)),
        };
        let plaintext =
            key.open_in_place(nonce, binding.aad(), &mut buffer).map_err(|_| damaged())?;
        Contents::read(plaintext)
    }
}

impl DataKey {
    pub fn seal(self, contents: &Contents) -> Result<Snapshot, Fault> {
        let Contents { arn, settings, value } = contents;
        let header = Header {
            arn: arn.clone(),
            settings: settings.clone(),
            value: value.as_ref().map(|it| it.kind),
        };
        let header = serde_json::json!(header).to_string();
        let value = value.as_ref().map_or(&[][..], |it| it.bytes.expose_secret());
        // Made at its full size, as growing it would leave copies of the value behind.
        let mut buffer = Zeroizing::new([header.as_bytes(), b"\n", value].concat());
        let sealed = self.cipher.seal_in_place_separate_tag(self.binding.aad(), &mut buffer);
        let (nonce, tag) = sealed.map_err(|_| refused("AES-256-GCM failed to seal it"))?;
        let envelope = Envelope {
            data_key: BASE64.encode(self.wrapped),
            nonce: BASE64.encode(nonce.as_ref()),
            ciphertext: BASE64.encode([&buffer, tag.as_ref()].concat()),
        };
        Ok(Snapshot { version: self.version, sealed: format::encode(&envelope).into_bytes() })
    }
}

fn cipher(key: Option<aws_sdk_kms::primitives::Blob>) -> Result<RandomizedNonceKey, Fault> {
    let key = Zeroizing::new(key.unwrap_or_default().into_inner());
    RandomizedNonceKey::new(&AES_256_GCM, &key).map_err(|_| damaged())
}

fn damaged() -> Fault {
    refused("it is damaged, or was sealed for another account, region, secret or version")
}

fn refused(why: impl Into<undrift_core::Text>) -> Fault {
    Fault::new(FaultKind::Permanent, why)
}
