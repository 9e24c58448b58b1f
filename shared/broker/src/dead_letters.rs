//! Announces dead messages on `setline.dead`.

use anyhow::Result;
use lapin::BasicProperties;
use lapin::types::ShortString;

use crate::publisher::{Outgoing, Publisher};
use crate::{Broker, topology};

pub struct DeadLetter {
    pub message_id: String,
    /// `<service>.<event type>`
    pub routing_key: String,
    pub traceparent: String,
    pub json: Vec<u8>,
}

pub struct DeadLetters(Publisher);

impl DeadLetters {
    pub async fn connect(broker: &Broker) -> Result<Self> {
        Publisher::connect(broker, "dead letters").await.map(Self)
    }

    pub fn is_connected(&self) -> bool {
        self.0.is_connected()
    }

    pub async fn announce(&self, letters: &[DeadLetter]) -> Result<()> {
        let messages = letters.iter().map(|letter| Outgoing {
            routing_key: ShortString::truncated(&letter.routing_key),
            body: &letter.json,
            properties: BasicProperties::default()
                .with_content_type("application/json".into())
                .with_message_id(letter.message_id.as_str().into())
                .with_headers(topology::table([("traceparent", topology::text(&letter.traceparent))])),
        });
        self.0.publish(topology::DEAD, messages.collect()).await
    }
}
