//! One publisher: an HTTP connection or an AMQP channel with one exchange under way at a time.

use std::{io::Write, ops::Range, rc::Rc};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use http::{Method, StatusCode, Uri};
use lapin::{
    BasicProperties, Confirmation, ConnectionProperties,
    options::{BasicPublishOptions, ConfirmSelectOptions},
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    api::{self, Connection},
    payload::{EVENT_TYPE, Mark},
    site::Site,
    tally::{Answer, Tally},
    target::{Setline, UserName},
    workload::Way,
};

/// Events in a batch, or published over AMQP before their confirms are awaited.
const BATCH: u32 = 100;
/// Room for what surrounds a payload.
const ENVELOPE_BYTES: usize = 80;
const PERSISTENT: u8 = 2;

enum Route<'a> {
    Single { connection: Connection<'a>, uri_by_user: Rc<[Uri]> },
    Batch { connection: Connection<'a>, uri: Uri },
    Amqp { channel: lapin::Channel, routing_key: String, _connection: Rc<lapin::Connection> },
}

pub struct Lane<'a> {
    route: Route<'a>,
    payload_bytes: usize,
}

impl<'a> Lane<'a> {
    /// Opens `count` lanes, so that no run is timed connecting.
    pub async fn open(site: &Site<'a>, way: Way, count: usize) -> Result<Vec<Self>> {
        let api = site.target.api();
        let connect = async || {
            let mut connection = api.connection();
            connection.connect().await.map(|()| connection)
        };
        let mut routes = Vec::with_capacity(count);
        match way {
            Way::Single => {
                let paths = (0..site.workload.users).map(|user| site.target.publish_path(&site.name, user));
                let uris: Rc<[Uri]> = paths.map(|path| api.uri(&path)).collect::<Result<_>>()?;
                for _ in 0..count {
                    routes.push(Route::Single { connection: connect().await?, uri_by_user: uris.clone() });
                }
            }
            Way::Batch => {
                let uri = api.uri(&Setline::batch_path(&site.name))?;
                for _ in 0..count {
                    routes.push(Route::Batch { connection: connect().await?, uri: uri.clone() });
                }
            }
            Way::Amqp => {
                let url = site.target.as_setline().and_then(|setline| setline.amqp_url.as_ref());
                let connecting =
                    lapin::Connection::connect(url.context("no AMQP URL")?, ConnectionProperties::default());
                let connection = Rc::new(connecting.await.context("cannot connect to RabbitMQ")?);
                for _ in 0..count {
                    let channel = connection.create_channel().await?;
                    channel.confirm_select(ConfirmSelectOptions::default()).await?;
                    let routing_key = Setline::routing_key(&site.name);
                    routes.push(Route::Amqp { channel, routing_key, _connection: connection.clone() });
                }
            }
        }
        Ok(routes.into_iter().map(|route| Self { route, payload_bytes: site.workload.payload_bytes }).collect())
    }

    pub fn events_at_once(&self) -> u32 {
        if matches!(self.route, Route::Single { .. }) { 1 } else { BATCH }
    }

    /// Publishes the events and returns an answer for each.
    pub async fn send(&mut self, tally: &Tally, events: Range<u32>) -> Result<Vec<Answer>> {
        let size = self.payload_bytes;
        let buffer = |events: usize| Vec::with_capacity(events * (size + ENVELOPE_BYTES));
        let write_event = |event: u32, naming_user: bool, out: &mut Vec<u8>| {
            out.push(b'{');
            if naming_user {
                let _ = write!(out, r#""user":"{}","#, UserName(tally.audience.user_of(event)));
            }
            let _ = write!(out, r#""eventType":"{EVENT_TYPE}","payload":"#);
            Mark { tally: tally.id, event }.write_payload(size, out);
            out.push(b'}');
        };
        match &mut self.route {
            Route::Single { connection, uri_by_user } => {
                let mut body = buffer(1);
                write_event(events.start, false, &mut body);
                let uri = uri_by_user[tally.audience.user_of(events.start) as usize].clone();
                let (status, reply) = connection.send(Method::POST, uri, body).await?;
                Ok(vec![answer(status, &reply)])
            }
            Route::Batch { connection, uri } => {
                let mut body = buffer(events.len());
                for event in events.clone() {
                    body.extend_from_slice(if event == events.start { br#"{"events":["# } else { b"," });
                    write_event(event, true, &mut body);
                }
                body.extend_from_slice(b"]}");
                let (status, reply) = connection.send(Method::POST, uri.clone(), body).await?;
                batch_answers(status, &reply, events.len())
            }
            Route::Amqp { channel, routing_key, .. } => {
                let channel = &*channel;
                let publish = async |event: u32| {
                    let mut body = buffer(1);
                    write_event(event, true, &mut body);
                    let options = BasicPublishOptions { mandatory: true, ..Default::default() };
                    let properties = BasicProperties::default().with_delivery_mode(PERSISTENT);
                    let (exchange, key) = (Setline::EXCHANGE.into(), routing_key.as_str().into());
                    anyhow::Ok(match channel.basic_publish(exchange, key, options, &body, properties).await?.await? {
                        Confirmation::Ack(None) => Answer::Accepted,
                        Confirmation::Nack(_) => Answer::Shed,
                        _ => Answer::Failed("RabbitMQ had no queue for the event".into()),
                    })
                };
                try_join_all(events.map(publish)).await
            }
        }
    }
}

fn answer(status: StatusCode, reply: &[u8]) -> Answer {
    match status {
        StatusCode::ACCEPTED => Answer::Accepted,
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Answer::Shed,
        _ => Answer::Failed(api::describe(status, reply)),
    }
}

fn batch_answers(status: StatusCode, reply: &[u8], events: usize) -> Result<Vec<Answer>> {
    #[derive(Deserialize)]
    struct Reply {
        data: Vec<Item>,
    }
    #[derive(Deserialize)]
    struct Item {
        status: u16,
        error: Option<Value>,
    }

    if status != StatusCode::ACCEPTED {
        return Ok(vec![answer(status, reply); events]);
    }
    let Reply { data } = serde_json::from_slice(reply).context("cannot read the answer to a batch")?;
    ensure!(data.len() == events, "a batch of {events} events got {} results", data.len());
    let item_answer = |Item { status, error }| {
        let error = error.map(|error| error.to_string()).unwrap_or_default();
        Ok(answer(StatusCode::from_u16(status)?, error.as_bytes()))
    };
    data.into_iter().map(item_answer).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_event_of_a_batch_gets_its_own_answer() {
        let reply = br#"{"data":[{"status":202,"id":"a"},{"status":422,"error":{"detail":"no such user"}}]}"#;
        let answers = batch_answers(StatusCode::ACCEPTED, reply, 2).unwrap();
        assert!(matches!(&answers[..], [Answer::Accepted, Answer::Failed(why)] if why.contains("no such user")));
        assert!(batch_answers(StatusCode::ACCEPTED, reply, 3).is_err());
        let answers = batch_answers(StatusCode::SERVICE_UNAVAILABLE, b"", 2).unwrap();
        assert!(matches!(answers[..], [Answer::Shed, Answer::Shed]));
    }
}
