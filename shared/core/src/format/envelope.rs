//! The `format` number that every stored document starts with.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::SafeText;

/// The format that this build writes, and the newest that it reads, of everything but a record.
/// An older build drops the fields that it does not know, so a new field that matters needs a new
/// format number.
const VERSION: u64 = 1;
/// Format 2 adds fields and values to format 1, and changes none.
pub(crate) const RECORD_VERSION: u64 = 2;

/// The largest event or job that is read.
const MAX_MESSAGE_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    #[error("it is {0} bytes long, and the limit is 1 MiB")]
    TooLarge(usize),
    #[error("it has format {found}, and this build reads up to format {newest}: upgrade undrift")]
    Newer { found: u64, newest: u64 },
    #[error("{0}")]
    Malformed(SafeText),
}

impl From<serde_json::Error> for FormatError {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(if error.is_data() {
            error.to_string().into()
        } else {
            format!("it is not JSON nested under 128 levels ({error})").into()
        })
    }
}

#[derive(Serialize)]
struct Envelope<'a, T> {
    format: u64,
    #[serde(flatten)]
    body: &'a T,
}

#[derive(Deserialize)]
#[serde(expecting = "a JSON object with a `format`")]
struct Header {
    format: u64,
}

pub fn encode<T: Serialize>(body: &T) -> String {
    to_json(&Envelope { format: VERSION, body })
}

pub(crate) fn to_json(document: &impl Serialize) -> String {
    serde_json::to_string(document).expect("stored types are JSON objects")
}

pub fn decode<T: DeserializeOwned>(text: &str) -> Result<T, FormatError> {
    decode_up_to(VERSION, text)
}

pub(crate) fn decode_up_to<T: DeserializeOwned>(newest: u64, text: &str) -> Result<T, FormatError> {
    match serde_json::from_str::<Header>(text)?.format {
        found if found > newest => Err(FormatError::Newer { found, newest }),
        _ => Ok(serde_json::from_str(text)?),
    }
}

/// Parses an event or a job within the stated limits of size and nesting.
pub fn message(text: &str) -> Result<Value, FormatError> {
    if text.len() > MAX_MESSAGE_BYTES {
        return Err(FormatError::TooLarge(text.len()));
    }
    Ok(serde_json::from_str(text)?)
}
