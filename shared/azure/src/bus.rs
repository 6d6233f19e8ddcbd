//! One Service Bus queue, through `azure_messaging_servicebus`.
//!
//! That crate is frozen: it knows only shared keys and the public cloud's host, and is built on an
//! older `azure_core`. [`Relay`] stands in for its HTTP client, and mends each request and answer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use azure_core::credentials::TokenCredential;
use azure_core::error::check_success;
use azure_core::http::{HttpClient, Method, Request};
use azure_core::time::OffsetDateTime;
use azure_core_legacy::{self as legacy, error::ErrorKind, headers::Headers};
use azure_messaging_servicebus::service_bus::{
    PeekLockResponse, QueueClient, SendMessageOptions, SettableBrokerProperties,
};
use jiff::Timestamp;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use serde_json::Value;
use undrift_core::{Fault, FaultKind, causes};
use undrift_engine::ports::{Clock, SystemClock};

use crate::Session;
use crate::fault::Failure;
use crate::session::Endpoint;

const SCOPE: &str = "https://servicebus.azure.net/.default";
const PROPERTIES: &str = "brokerproperties";
/// The crate fails on properties that lack any of those that it expects, so it is not shown them.
const PROPERTIES_ASIDE: &str = "x-brokerproperties";
/// A property travels as a quoted header.
const UNSAFE_IN_PROPERTY: &AsciiSet = &CONTROLS.add(b'"').add(b'\\').add(b'%');

pub struct Entity(QueueClient);

#[derive(Default)]
pub struct Outgoing<'a> {
    pub body: &'a str,
    /// When it becomes visible, to the second.
    pub at: Option<Timestamp>,
    pub property: Option<(&'a str, &'a str)>,
}

/// A message that is hidden from other readers until it is settled or its lock lapses.
pub struct Locked {
    pub id: String,
    pub sent: Option<Timestamp>,
    headers: Headers,
    message: PeekLockResponse,
}

fn fault(error: &legacy::Error) -> Fault {
    let relayed = causes(error).find_map(|it| it.downcast_ref::<Fault>()).cloned();
    relayed.unwrap_or_else(|| {
        Fault::new(FaultKind::Transient, format!("a call to Service Bus failed ({error})"))
    })
}

impl Entity {
    pub fn new(session: &Session, namespace_url: &str, path: &str) -> Result<Self, Fault> {
        let relay = Relay {
            endpoint: session.endpoint(namespace_url, SCOPE)?,
            queue: format!("{namespace_url}/{path}"),
        };
        let client = QueueClient::new(Arc::new(relay), "unused", path, "unused", "unused");
        client.map(Self).map_err(|error| fault(&error))
    }

    /// Every message has a new id, so that duplicate detection never drops a retry.
    pub async fn send(&self, Outgoing { body, at, property }: Outgoing<'_>) -> Result<(), Fault> {
        // Rounded up, so that it does not come back just before its time.
        let at = at.and_then(|at| OffsetDateTime::from_unix_timestamp(at.as_second() + 1).ok());
        let quoted = |(name, value): (&str, &str)| {
            HashMap::from([(
                name.to_owned(),
                format!("\"{}\"", utf8_percent_encode(value, UNSAFE_IN_PROPERTY)),
            )])
        };
        let options = SendMessageOptions {
            content_type: Some("text/plain; charset=utf-8".to_owned()),
            broker_properties: Some(SettableBrokerProperties {
                message_id: Some(SystemClock.random().to_string()),
                scheduled_enqueue_time_utc: at,
                ..Default::default()
            }),
            custom_properties: property.map(quoted),
        };
        self.0.send_message(body, Some(options)).await.map_err(|error| fault(&error))
    }

    /// `None` if no message comes within a second.
    pub async fn receive(&self) -> Result<Option<Locked>, Fault> {
        let message = self
            .0
            .peek_lock_message2(Some(Duration::from_secs(1)))
            .await
            .map_err(|error| fault(&error))?;
        if *message.status() == legacy::StatusCode::NoContent {
            return Ok(None);
        }
        let Ok(headers) = message.custom_properties::<Headers>();
        let properties = headers.get_optional_str(&PROPERTIES_ASIDE.into()).unwrap_or_default();
        let properties: Value = serde_json::from_str(properties).unwrap_or_default();
        let sent = properties["EnqueuedTimeUtc"]
            .as_str()
            .and_then(|it| jiff::fmt::rfc2822::parse(it).ok());
        let id = properties["MessageId"].as_str().unwrap_or_default().to_owned();
        Ok(Some(Locked { id, sent: sent.map(|it| it.timestamp()), headers, message }))
    }
}

impl Locked {
    pub fn body(&self) -> String {
        self.message.body()
    }

    pub fn property(&self, name: &'static str) -> Option<String> {
        let value = self.headers.get_optional_str(&name.into())?;
        Some(percent_decode_str(value.trim_matches('"')).decode_utf8_lossy().into_owned())
    }

    pub async fn complete(&self) -> Result<(), Fault> {
        self.message.delete_message().await.map(drop).map_err(|error| fault(&error))
    }

    pub async fn abandon(&self) -> Result<(), Fault> {
        self.message.unlock_message().await.map_err(|error| fault(&error))
    }
}

#[derive(Debug)]
struct Relay {
    endpoint: Arc<Endpoint>,
    queue: String,
}

impl Relay {
    async fn relay(&self, old: &legacy::Request) -> azure_core::Result<legacy::Response> {
        // Of a lock's URL too, only the path is used.
        let mut url = self.endpoint.url.clone();
        url.set_path(old.url().path());
        url.set_query(old.url().query());
        let method = match old.method() {
            legacy::Method::Delete => Method::Delete,
            legacy::Method::Put => Method::Put,
            _ => Method::Post,
        };
        let mut request = Request::new(url, method);
        for (name, value) in old.headers().iter() {
            // The service documents dates that end in GMT.
            let value = if name.as_str() == PROPERTIES {
                value.as_str().replace(" +0000\"", " GMT\"")
            } else {
                value.as_str().to_owned()
            };
            request.insert_header(name.as_str().to_owned(), value);
        }
        let token = self.endpoint.get_token(&[], None).await?.token;
        request.insert_header("authorization", format!("Bearer {}", token.secret()));
        if let legacy::Body::Bytes(body) = old.body() {
            request.set_body(body.clone());
        }
        // The crate's own receive would take an error's text for a message.
        let answer = check_success(self.endpoint.execute_request(&request).await?, None).await?;
        let (status, new_headers, body) = answer.deconstruct();
        let mut headers = Headers::new();
        for (name, value) in new_headers.iter() {
            let name = if name.as_str() == PROPERTIES { PROPERTIES_ASIDE } else { name.as_str() };
            headers.insert(name.to_owned(), value.as_str().to_owned());
        }
        // It would also fail on a body that is not text, which could then never be dropped.
        let body = String::from_utf8_lossy(&body.collect().await?).into_owned();
        let status = u16::from(status).try_into().unwrap_or(legacy::StatusCode::Ok);
        Ok(legacy::Response::new(
            status,
            headers,
            Box::pin(futures::stream::iter([Ok(body.into())])),
        ))
    }
}

#[async_trait]
impl legacy::HttpClient for Relay {
    async fn execute_request(&self, request: &legacy::Request) -> legacy::Result<legacy::Response> {
        let action = if request.url().path().ends_with("/messages") {
            "messages/send"
        } else {
            "messages/receive"
        };
        let failed = |error| {
            legacy::Error::new(ErrorKind::Other, Failure::of(action, &self.queue, &error).fault)
        };
        self.relay(request).await.map_err(failed)
    }
}
