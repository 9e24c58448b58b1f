//! Consumes the events that producers publish to `setline.events`.

use std::sync::Arc;

use anyhow::{Context, Result};
use futures_util::{FutureExt, StreamExt};
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicConsumeOptions, BasicQosOptions};
use lapin::{BasicProperties, Consumer};

use crate::Broker;
use crate::connection::{Session, timely};
use crate::mending::Valve;
use crate::publisher::{Outgoing, Publisher};
use crate::topology::{self, text};

/// The same for every consumer. If one took fewer than the last gave back, and gave those back in
/// its turn, the broker would put them behind the rest.
const PREFETCH: u16 = 500;

/// An event that goes back to the queue unless it is acknowledged or rejected.
pub struct Incoming(Delivery);

impl Incoming {
    pub fn routing_key(&self) -> &str {
        self.0.routing_key.as_str()
    }

    pub fn body(&self) -> &[u8] {
        &self.0.data
    }

    pub fn message_id(&self) -> Option<&str> {
        self.0.properties.message_id().as_ref().map(|id| id.as_str())
    }

    pub fn traceparent(&self) -> Option<&str> {
        let headers = self.0.properties.headers().as_ref()?.inner();
        let (_, value) = headers.iter().find(|(name, _)| name.as_str().eq_ignore_ascii_case("traceparent"))?;
        let bytes = value
            .as_long_string()
            .map(|text| text.as_bytes())
            .or(value.as_byte_array().map(|bytes| bytes.as_slice()))?;
        str::from_utf8(bytes).ok().filter(|text| text.len() <= 255)
    }

    /// The producer's other properties stay behind: an expiry, a user id, a CC or an outsize
    /// header could each lose the copy or have the broker refuse it.
    fn rejected(&self, reason: &str) -> Outgoing<'_> {
        let mut headers =
            topology::table([("x-setline-reason", text(reason)), ("x-setline-routing-key", text(self.routing_key()))]);
        if let Some(traceparent) = self.traceparent() {
            headers.insert("traceparent".into(), text(traceparent));
        }
        let mut properties = BasicProperties::default().with_headers(headers);
        if let Some(id) = self.0.properties.message_id() {
            properties = properties.with_message_id(id.clone());
        }
        if let Some(id) = self.0.properties.correlation_id() {
            properties = properties.with_correlation_id(id.clone());
        }
        Outgoing { routing_key: topology::REJECTED.into(), body: self.body(), properties }
    }
}

pub struct Intake {
    session: Session,
    consumer: Consumer,
    valve: Arc<Valve>,
    rejections: Publisher,
}

impl Intake {
    pub async fn connect(broker: &Broker) -> Result<Self> {
        let (rejections, valve) = (Publisher::connect(broker, "rejections").await?, Arc::default());
        let session = broker.connect_mending("intake", &valve).await?;
        timely(session.channel.basic_qos(PREFETCH, BasicQosOptions::default())).await?;
        let options = BasicConsumeOptions::default();
        let consumer =
            timely(session.channel.basic_consume(topology::INTAKE.into(), "".into(), options, topology::table([])))
                .await?;
        Ok(Self { session, consumer, valve, rejections })
    }

    /// Waits for one event, and takes whatever else has arrived.
    pub async fn next_batch(&mut self) -> Result<Vec<Incoming>> {
        let first = self.valve.open_for(self.consumer.next()).await.context("the broker cancelled the consumer")??;
        let mut batch = vec![Incoming(first)];
        while let Some(Some(Ok(next))) = self.consumer.next().now_or_never() {
            batch.push(Incoming(next));
        }
        Ok(batch)
    }

    /// Acknowledges this event and all before it.
    pub async fn acknowledge_through(&self, last: &Incoming) -> Result<()> {
        timely(self.session.channel.basic_ack(last.0.delivery_tag, BasicAckOptions { multiple: true })).await
    }

    pub async fn acknowledge(&self, event: &Incoming) -> Result<()> {
        timely(self.session.channel.basic_ack(event.0.delivery_tag, BasicAckOptions::default())).await
    }

    /// Moves events to `setline.rejected`.
    pub async fn reject(&self, events: &[(&Incoming, String)]) -> Result<()> {
        self.rejections.publish("", events.iter().map(|(event, reason)| event.rejected(reason)).collect()).await?;
        for (event, _) in events {
            self.acknowledge(event).await?;
        }
        Ok(())
    }

    pub async fn close(self) {
        self.session.close().await;
        self.valve.shut();
    }
}
