//! Consumes the events that producers publish to `setline.events`.

use anyhow::{Context, Result};
use futures_util::{FutureExt, StreamExt};
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicConsumeOptions, BasicQosOptions};
use lapin::{BasicProperties, Consumer};

use crate::Broker;
use crate::connection::{Session, timely};
use crate::publisher::{Outgoing, Publisher};
use crate::topology::{self, text};

/// The broker limits what it sends ahead by count, not by size, and all of it is held in memory.
/// So a backlog of large events is taken a few at a time, until a long run of small ones.
const MANY_AHEAD: u16 = 1_000;
const FEW_AHEAD: u16 = 8;
const LARGE_BYTES: usize = 32 << 10;
const LONG_RUN: usize = 1_000;
const BATCH_BYTES: usize = 8 << 20;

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
    broker: Broker,
    session: Session,
    consumer: Consumer,
    rejections: Publisher,
    ahead: u16,
    /// Small events since the last batch of large ones.
    small_run: usize,
}

async fn subscribe(broker: &Broker, ahead: u16) -> Result<(Session, Consumer)> {
    let session = broker.connect_mending("intake").await?;
    timely(session.channel.basic_qos(ahead, BasicQosOptions::default())).await?;
    let options = BasicConsumeOptions::default();
    let consumer =
        timely(session.channel.basic_consume(topology::INTAKE.into(), "".into(), options, topology::table([]))).await?;
    Ok((session, consumer))
}

impl Intake {
    pub async fn connect(broker: &Broker) -> Result<Self> {
        let rejections = Publisher::connect(broker, "rejections").await?;
        let (session, consumer) = subscribe(broker, MANY_AHEAD).await?;
        Ok(Self { broker: broker.clone(), session, consumer, rejections, ahead: MANY_AHEAD, small_run: 0 })
    }

    /// Waits for one event, and takes whatever else has arrived. The last batch must be settled.
    pub async fn next_batch(&mut self) -> Result<Vec<Incoming>> {
        if self.ahead == FEW_AHEAD && self.small_run >= LONG_RUN {
            self.resubscribe(MANY_AHEAD).await?;
        }
        loop {
            let (batch, bytes) = self.arrivals().await?;
            let large = bytes / batch.len() > LARGE_BYTES;
            self.small_run = if large { 0 } else { self.small_run + batch.len() };
            if !large || bytes < BATCH_BYTES || self.ahead == FEW_AHEAD {
                return Ok(batch);
            }
            self.resubscribe(FEW_AHEAD).await?;
        }
    }

    async fn arrivals(&mut self) -> Result<(Vec<Incoming>, usize)> {
        let first = self.consumer.next().await.context("the broker cancelled the consumer")??;
        let mut bytes = first.data.len();
        let mut batch = vec![Incoming(first)];
        while bytes < BATCH_BYTES
            && let Some(Some(Ok(next))) = self.consumer.next().now_or_never()
        {
            bytes += next.data.len();
            batch.push(Incoming(next));
        }
        Ok((batch, bytes))
    }

    /// Closing puts what is unsettled back in order. Cancelling the consumer would let later events pass it.
    async fn resubscribe(&mut self, ahead: u16) -> Result<()> {
        self.session.close().await;
        (self.session, self.consumer) = subscribe(&self.broker, ahead).await?;
        self.ahead = ahead;
        Ok(())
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
    }
}
