//! The dead-letter queue on SQS.
//!
//! A letter's body is the message itself and its cause is an attribute, so the console's own
//! redrive works on it.

use std::collections::BTreeMap;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_sqs::types::{Message, MessageAttributeValue, MessageSystemAttributeName};
use futures::future::try_join_all;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use undrift_core::{Fault, Text, format};
use undrift_engine::ports::{DeadLetters, Letter, SystemClock, Taken};

use crate::event::{self, Reading};
use crate::{Place, SqsQueue, fault};

const CAUSE: &str = "cause";
/// How long taken letters stay hidden if their reader dies.
const TAKEN_SECONDS: i32 = 180;
const RECEIVES_AT_ONCE: usize = 4;

pub struct SqsDeadLetters {
    queue: SqsQueue,
    place: Place,
}

impl SqsDeadLetters {
    pub fn new(config: &SdkConfig, url: &str, place: Place) -> Self {
        Self { queue: SqsQueue::new(config, url), place }
    }

    async fn receive(&self) -> Result<Vec<Message>, Fault> {
        let SqsQueue { client, url } = &self.queue;
        let request = client
            .receive_message()
            .queue_url(url)
            .max_number_of_messages(10)
            .visibility_timeout(TAKEN_SECONDS)
            // Only a long poll asks every server, so only its empty answer means empty.
            .wait_time_seconds(1)
            .message_attribute_names("All")
            .message_system_attribute_names(MessageSystemAttributeName::SentTimestamp);
        let answer =
            request.send().await.map_err(|error| fault("sqs:ReceiveMessage", url, &error))?;
        Ok(answer.messages.unwrap_or_default())
    }

    fn taken(&self, message: &Message) -> Taken {
        let attribute =
            |name| Some(Text::from(message.message_attributes()?.get(name)?.string_value()?));
        let sent =
            message.attributes().and_then(|it| it.get(&MessageSystemAttributeName::SentTimestamp));
        let body = message.body().unwrap_or_default();
        let letter = match attribute(CAUSE) {
            cause @ Some(_) => Letter { body: body.to_owned(), cause },
            None => self.lost_event(body, attribute("ERROR_MESSAGE")),
        };
        Taken {
            id: message.message_id().unwrap_or_default().to_owned(),
            receipt: message.receipt_handle().unwrap_or_default().to_owned(),
            sent: sent.and_then(|millis| Timestamp::from_millisecond(millis.parse().ok()?).ok()),
            letter,
        }
    }

    /// EventBridge leaves here an event that it could not deliver, and Lambda a record of one that
    /// intake or the relay failed on. An event is offered as the job that intake would have made of it.
    fn lost_event(&self, body: &str, delivery_error: Option<Text>) -> Letter {
        let record = format::message(body).unwrap_or_default();
        let failure = record.pointer("/responsePayload/errorMessage").and_then(Value::as_str);
        let failure =
            failure.or(record.pointer("/requestContext/condition").and_then(Value::as_str));
        let function = if record["requestPayload"]["Records"].is_array() {
            "the webhook's relay"
        } else {
            "intake"
        };
        let cause = (delivery_error
            .map(|error| format!("the event did not reach intake: {error}")))
        .or(failure.map(|error| format!("{function} failed: {error}")));
        let event = record.get("requestPayload").unwrap_or(&record).to_string();
        let job = match event::read(&event, &self.place) {
            Ok(Reading::Check(check)) => check.jobs(&SystemClock).into_iter().next(),
            _ => None,
        };
        Letter {
            body: job.map_or_else(|| body.to_owned(), |job| job.encode()),
            cause: cause.map(Text::from),
        }
    }
}

#[async_trait]
impl DeadLetters for SqsDeadLetters {
    async fn send(&self, letter: &Letter) -> Result<(), Fault> {
        let SqsQueue { client, url } = &self.queue;
        let mut request = client.send_message().queue_url(url).message_body(&letter.body);
        if let Some(cause) = &letter.cause {
            let value =
                MessageAttributeValue::builder().data_type("String").string_value(cause.as_str());
            request = request.message_attributes(CAUSE, value.build().expect("its type is set"));
        }
        request.send().await.map(drop).map_err(|error| fault("sqs:SendMessage", url, &error))
    }

    async fn take_all(&self) -> Result<Vec<Taken>, Fault> {
        // By id: a letter can be delivered twice, and only its last receipt is good.
        let mut letters = BTreeMap::new();
        loop {
            let known = letters.len();
            let batches = try_join_all((0..RECEIVES_AT_ONCE).map(|_| self.receive())).await?;
            let taken = batches.iter().flatten().map(|message| self.taken(message));
            letters.extend(taken.map(|taken| (taken.id.clone(), taken)));
            if letters.len() == known {
                return Ok(letters.into_values().collect());
            }
        }
    }

    async fn remove(&self, taken: &Taken) -> Result<(), Fault> {
        let SqsQueue { client, url } = &self.queue;
        let answer =
            client.delete_message().queue_url(url).receipt_handle(&taken.receipt).send().await;
        answer.map(drop).map_err(|error| fault("sqs:DeleteMessage", url, &error))
    }

    async fn put_back(&self, taken: &Taken) -> Result<(), Fault> {
        self.queue.hide(&taken.receipt, SignedDuration::ZERO).await
    }
}
