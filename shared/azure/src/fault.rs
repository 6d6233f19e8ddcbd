//! The one place where an SDK error becomes a [`Fault`].

use azure_core::error::ErrorKind;
use azure_core::http::headers::{HeaderName, RETRY_AFTER};
use jiff::SignedDuration;
use serde_json::Value;
use undrift_core::{Fault, FaultKind, Text, causes, root_cause};

/// A failed call, with what an adapter needs to tell an answer from a failure.
#[derive(Debug)]
pub(crate) struct Failure {
    /// 0 if there was no answer.
    pub status: u16,
    /// The most specific of the service's codes.
    pub code: String,
    pub fault: Fault,
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        failure.fault
    }
}

/// For a call that is made outside the adapters.
pub fn fault(action: &str, resource: &str, error: &azure_core::Error) -> Fault {
    Failure::of(action, resource, error).fault
}

pub(crate) fn permanent(message: impl Into<Text>) -> Fault {
    Fault::new(FaultKind::Permanent, message)
}

impl Failure {
    /// Sorts an error for the retry rules, and words it as one sentence.
    pub fn of(action: &str, resource: &str, error: &azure_core::Error) -> Self {
        Self::worded(action, resource, error, true)
    }

    /// For a request that held a value or a backup, which the service's message could repeat.
    pub fn without_message(action: &str, resource: &str, error: &azure_core::Error) -> Self {
        Self::worded(action, resource, error, false)
    }

    fn worded(action: &str, resource: &str, error: &azure_core::Error, quote: bool) -> Self {
        let ErrorKind::HttpResponse { status, error_code, raw_response: Some(response) } =
            error.kind()
        else {
            return Self {
                status: 0,
                code: String::new(),
                fault: unanswered(action, resource, error),
            };
        };
        let status = u16::from(*status);
        let header = |name| response.headers().get_optional_str(&HeaderName::from_static(name));
        let text = String::from_utf8_lossy(response.body());
        let body = serde_json::from_str::<Value>(&text).unwrap_or_default();
        let code = body["error"]["innererror"]["code"].as_str().or(error_code.as_deref());
        let code = code.map_or_else(|| status.to_string(), str::to_owned);
        let kind = kind(status, &code);
        let verb = match kind {
            FaultKind::Denied => "was denied",
            FaultKind::Waiting if status != 409 => "was throttled",
            FaultKind::Transient => "failed",
            _ => "was refused",
        };
        let said = body["error"]["message"]
            .as_str()
            .or(element(&text, "Message"))
            .or(element(&text, "Detail"));
        let said = said.and_then(|it| it.lines().next()).filter(|_| quote);
        let said = said.map(|it| format!(": {}", it.trim_end_matches('.'))).unwrap_or_default();
        let request =
            header("x-ms-request-id").map(|id| format!("; request {id}")).unwrap_or_default();
        let named = if code == status.to_string() { String::new() } else { format!(" {code}") };
        let retry_after =
            response.headers().get_optional_str(&RETRY_AFTER).and_then(|it| it.parse::<u32>().ok());
        let fault = Fault {
            retry_after: retry_after.map(|seconds| SignedDuration::from_secs(seconds.into())),
            ..Fault::new(
                kind,
                format!("{action} on {resource} {verb} ({status}{named}{said}{request})"),
            )
        };
        Self { status, code, fault }
    }
}

/// The text of an element in the XML errors of Storage and Service Bus.
fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    xml.split_once(&format!("<{name}>"))?.1.split('<').next()
}

fn kind(status: u16, code: &str) -> FaultKind {
    match status {
        // Every 409 of a vault says that the name is busy or held. A read tells which.
        409 | 429 => FaultKind::Waiting,
        503 if code == "ServerBusy" => FaultKind::Waiting,
        401 | 403 => FaultKind::Denied,
        404 if ["SecretNotFound", "KeyNotFound", "CertificateNotFound"].contains(&code) => {
            FaultKind::Conflict
        }
        300..500 if status != 408 => FaultKind::Permanent,
        _ => FaultKind::Transient,
    }
}

fn unanswered(action: &str, resource: &str, error: &azure_core::Error) -> Fault {
    if let Some(fault) = causes(error).find_map(|it| it.downcast_ref::<Fault>()) {
        return fault.clone();
    }
    let message = match error.kind() {
        // The parser's message could quote the answer.
        ErrorKind::DataConversion => {
            format!("the answer to {action} on {resource} could not be read")
        }
        _ => format!(
            "cannot reach Azure for {action} on {resource}: check the network and the URL ({})",
            root_cause(error)
        ),
    };
    Fault::new(FaultKind::Transient, message)
}
