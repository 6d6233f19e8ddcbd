//! The dead-letter queue on SQS.
//!
//! The body of a dead letter is the original message, and the cause is an attribute. So the redrive
//! feature of the AWS console also works on it.

use std::collections::BTreeMap;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_sqs::types::{Message, MessageAttributeValue, MessageSystemAttributeName};
use futures::future::try_join_all;
use jiff::{SignedDuration, Timestamp};
use undrift_core::{Fault, SafeText, format};
use undrift_engine::ports::{DeadLetter, DeadLetters, ReceivedDeadLetter, SystemClock};

use crate::event::{self, ParsedEvent};
use crate::fault::OrFault;
use crate::{AccountRegion, SqsQueue};

const CAUSE: &str = "cause";
/// How long received dead letters stay hidden if the reader crashes.
const VISIBILITY_SECONDS: i32 = 180;
const RECEIVES_AT_ONCE: usize = 4;

pub struct SqsDeadLetters {
    queue: SqsQueue,
    place: AccountRegion,
}

impl SqsDeadLetters {
    pub fn new(config: &SdkConfig, url: &str, place: AccountRegion) -> Self {
        Self { queue: SqsQueue::new(config, url), place }
    }

    async fn receive(&self) -> Result<Vec<Message>, Fault> {
        let SqsQueue { client, url } = &self.queue;
        let request = client
            .receive_message()
            .queue_url(url)
            .max_number_of_messages(10)
            .visibility_timeout(VISIBILITY_SECONDS)
            // A short poll asks only some servers, so it can miss messages.
            .wait_time_seconds(1)
            .message_attribute_names("All")
            .message_system_attribute_names(MessageSystemAttributeName::SentTimestamp);
        let answer = request.send().await.or_fault("sqs:ReceiveMessage", url)?;
        Ok(answer.messages.unwrap_or_default())
    }

    fn parse(&self, message: &Message) -> ReceivedDeadLetter {
        let attribute =
            |name| Some(SafeText::from(message.message_attributes()?.get(name)?.string_value()?));
        let sent =
            message.attributes().and_then(|it| it.get(&MessageSystemAttributeName::SentTimestamp));
        let body = message.body().unwrap_or_default();
        let letter = match attribute(CAUSE) {
            cause @ Some(_) => DeadLetter { body: body.to_owned(), cause },
            None => self.undelivered_event(body, attribute("ERROR_MESSAGE")),
        };
        ReceivedDeadLetter {
            id: message.message_id().unwrap_or_default().to_owned(),
            receipt: message.receipt_handle().unwrap_or_default().to_owned(),
            sent: sent.and_then(|millis| Timestamp::from_millisecond(millis.parse().ok()?).ok()),
            message: letter,
        }
    }

    /// EventBridge puts here the events that it could not deliver, and Lambda those that intake or
    /// the relay failed on. An event is converted to the first job that intake would have sent.
    fn undelivered_event(&self, body: &str, delivery_error: Option<SafeText>) -> DeadLetter {
        let record = format::message(body).unwrap_or_default();
        let failure = record["responsePayload"]["errorMessage"].as_str();
        let failure = failure.or(record["requestContext"]["condition"].as_str());
        let is_notice = record["requestPayload"]["Records"].is_array();
        let function = if is_notice { "the webhook's relay" } else { "intake" };
        let cause = delivery_error.map(|error| format!("the event did not reach intake: {error}"));
        let cause = cause.or(failure.map(|error| format!("{function} failed: {error}")));
        let event = record.get("requestPayload").unwrap_or(&record).to_string();
        let job = match event::read(&event, &self.place) {
            Ok(ParsedEvent::Check(check)) => check.jobs(&SystemClock).into_iter().next(),
            _ => None,
        };
        DeadLetter {
            body: job.map_or_else(|| body.to_owned(), |job| job.encode()),
            cause: cause.map(SafeText::from),
        }
    }
}

#[async_trait]
impl DeadLetters for SqsDeadLetters {
    async fn send(&self, letter: &DeadLetter) -> Result<(), Fault> {
        let SqsQueue { client, url } = &self.queue;
        let mut request = client.send_message().queue_url(url).message_body(&letter.body);
        if let Some(cause) = &letter.cause {
            let value =
                MessageAttributeValue::builder().data_type("String").string_value(cause.as_str());
            request = request.message_attributes(CAUSE, value.build().expect("its type is set"));
        }
        request.send().await.map(drop).or_fault("sqs:SendMessage", url)
    }

    async fn receive_all(&self) -> Result<Vec<ReceivedDeadLetter>, Fault> {
        // Keyed by id: a message can be delivered twice, and only its last receipt is valid.
        let mut letters = BTreeMap::new();
        loop {
            let known = letters.len();
            let batches = try_join_all((0..RECEIVES_AT_ONCE).map(|_| self.receive())).await?;
            let received = batches.iter().flatten().map(|message| self.parse(message));
            letters.extend(received.map(|received| (received.id.clone(), received)));
            if letters.len() == known {
                return Ok(letters.into_values().collect());
            }
        }
    }

    async fn remove(&self, received: &ReceivedDeadLetter) -> Result<(), Fault> {
        let SqsQueue { client, url } = &self.queue;
        let request = client.delete_message().queue_url(url).receipt_handle(&received.receipt);
        request.send().await.map(drop).or_fault("sqs:DeleteMessage", url)
    }

    async fn put_back(&self, received: &ReceivedDeadLetter) -> Result<(), Fault> {
        self.queue.hide(&received.receipt, SignedDuration::ZERO).await
    }
}
