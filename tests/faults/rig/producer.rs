//! A careful producer: it offers an event, under one idempotency key, until it is accepted.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::Method;
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions};
use lapin::{BasicProperties, Channel, Confirmation, Connection, ConnectionProperties};
use rand::RngExt;
use serde_json::{Value, json};
use setline_tests::{Api, EVENT_TYPE, Reply, SERVICE};
use tokio::sync::RwLock;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::FORM;
use super::ledger::Stream;

/// A replica or broker that is silent for this long is given up on.
const ANSWER_LIMIT: Duration = Duration::from_secs(3);

/// What the producers, the receiver and the test share.
pub struct Load {
    pub streams: Mutex<Vec<Stream>>,
    pub replicas: Vec<Api>,
    pub brokers: Vec<String>,
    /// AMQP producers wait while the test holds this.
    pub amqp_gate: Arc<RwLock<()>>,
    pub stop: CancellationToken,
}

pub fn user_of(stream: usize) -> String {
    format!("user{stream}")
}

pub struct Producer {
    load: Arc<Load>,
    stream: usize,
    /// Which replica or broker node to use. Each failure moves it on.
    turn: usize,
    amqp: Option<(Connection, Channel)>,
}

impl Producer {
    pub fn new(load: Arc<Load>, stream: usize) -> Self {
        Self { load, stream, turn: stream, amqp: None }
    }

    pub async fn run(mut self) {
        let mut random = FORM.random(self.stream as u64 + 1);
        let (control, over_amqp) = self.with_stream(|stream| (stream.control, stream.over_amqp));
        while !self.load.stop.is_cancelled() {
            sleep(Duration::from_millis(random.random_range(FORM.pick(100..400, 50..200)))).await;
            if control.backlog().is_some_and(|enough| self.with_stream(|stream| stream.missing()) >= enough) {
                continue;
            }
            let _open = if over_amqp { Some(self.load.amqp_gate.clone().read_owned().await) } else { None };
            let number = self.with_stream(Stream::offer);
            let payload =
                json!({"stream": self.stream, "number": number, "fill": "x".repeat(random.random_range(0..2_000))});
            let event = json!({"eventType": EVENT_TYPE, "idempotencyKey": number.to_string(), "payload": payload});
            while !self.is_accepted(event.clone(), over_amqp).await {
                (self.turn, self.amqp) = (self.turn + 1, None);
                sleep(Duration::from_millis(200)).await;
            }
            self.with_stream(|stream| stream.accepted += 1);
        }
    }

    fn with_stream<T>(&self, read: impl FnOnce(&mut Stream) -> T) -> T {
        read(&mut self.load.streams.lock().unwrap()[self.stream])
    }

    async fn is_accepted(&mut self, event: Value, over_amqp: bool) -> bool {
        if over_amqp {
            matches!(timeout(ANSWER_LIMIT, self.publish(event)).await, Ok(Ok(Confirmation::Ack(None))))
        } else {
            self.post(event).await
        }
    }

    async fn post(&self, event: Value) -> bool {
        let api = &self.load.replicas[self.turn % self.load.replicas.len()];
        let request =
            api.json_request(Method::POST, &format!("{SERVICE}/users/{}/events", user_of(self.stream)), event);
        let Ok(reply) = Reply::try_to(request.timeout(ANSWER_LIMIT)).await else { return false };
        assert!(matches!(reply.status, 202 | 503), "a fault caused the wrong answer: {reply:?}");
        reply.status == 202
    }

    async fn publish(&mut self, mut event: Value) -> lapin::Result<Confirmation> {
        if self.amqp.is_none() {
            let url = &self.load.brokers[self.turn % self.load.brokers.len()];
            let connection = Connection::connect(url, ConnectionProperties::default()).await?;
            let channel = connection.create_channel().await?;
            channel.confirm_select(ConfirmSelectOptions::default()).await?;
            self.amqp = Some((connection, channel));
        }
        event["user"] = user_of(self.stream).into();
        let (_, channel) = self.amqp.as_ref().unwrap();
        let mandatory = BasicPublishOptions { mandatory: true, ..Default::default() };
        let (body, persistent) = (event.to_string(), BasicProperties::default().with_delivery_mode(2));
        let (exchange, key) = ("setline.events".into(), format!("shop.{EVENT_TYPE}").into());
        channel.basic_publish(exchange, key, mandatory, body.as_bytes(), persistent).await?.await
    }
}
