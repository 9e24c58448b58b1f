//! Publishes tickets. It never makes a caller wait: while the broker is away they merge, one to
//! a channel, and the dispatchers' sweep finds the messages anyway.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::slice;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use lapin::BasicProperties;
use lapin::options::BasicPublishOptions;
use parking_lot::Mutex;
use setline_domain::{ChannelId, Timestamp};
use setline_runtime::health::Link;
use setline_runtime::task::Backoff;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout};

use crate::connection::Session;
use crate::{Broker, Ticket, topology};

/// An AMQP message costs the broker more than a delivery costs us, so only this many tickets in a
/// window go by their channels' queues. Beyond that, a channel that has had one waits for the next
/// window, and the other channels' go at once, bundled, to every dispatcher.
const FREE_TICKETS: usize = 20;
const WINDOW: Duration = Duration::from_millis(50);
const TICKETS_A_BUNDLE: usize = 1_000;

#[derive(Clone, Default)]
pub struct TicketOffice {
    pending: Arc<Mutex<HashMap<ChannelId, Timestamp>>>,
    issued: Arc<Notify>,
}

impl TicketOffice {
    pub fn issue(&self, due: impl IntoIterator<Item = (ChannelId, Timestamp)>) {
        let mut pending = self.pending.lock();
        for (channel, due) in due {
            pending.entry(channel).and_modify(|since| *since = due.min(*since)).or_insert(due);
        }
        self.issued.notify_one();
    }

    pub async fn run(self, broker: Broker, link: Link) {
        let mut backoff = Backoff::default();
        loop {
            let error = match broker.connect("tickets").await {
                Ok(session) => {
                    link.up();
                    backoff = Backoff::default();
                    tokio::select! {
                        error = session.lost() => error,
                        Err(error) = self.keep_publishing(&session, &link) => error,
                    }
                }
                Err(error) => error,
            };
            link.down(error);
            backoff.wait().await;
        }
    }

    async fn keep_publishing(&self, session: &Session, link: &Link) -> Result<std::convert::Infallible> {
        let (mut window_ends, mut served, mut count) = (Instant::now(), HashSet::new(), 0);
        loop {
            if Instant::now() >= window_ends {
                (window_ends, count) = (Instant::now() + WINDOW, 0);
                served.clear();
            }
            let (round, deferred): (Vec<Ticket>, bool) = {
                let mut pending = self.pending.lock();
                let going = pending.extract_if(|channel, _| served.insert(*channel) || count < FREE_TICKETS);
                (going.map(|(channel, since)| Ticket { channel, since }).collect(), !pending.is_empty())
            };
            count += round.len();
            let envelopes = if count <= FREE_TICKETS {
                round
                    .iter()
                    .map(|ticket| (topology::MESSAGES, ticket.channel.to_string(), slice::from_ref(ticket)))
                    .collect()
            } else {
                round.chunks(TICKETS_A_BUNDLE).map(|bundle| (topology::UNROUTED, String::new(), bundle)).collect()
            };
            publish(session, envelopes, link).await?;
            tokio::select! {
                () = self.issued.notified() => {}
                () = sleep_until(window_ends), if deferred => {}
            }
        }
    }
}

/// An exchange, a routing key, and the tickets of one AMQP message.
type Envelope<'a> = (&'static str, String, &'a [Ticket]);

async fn publish(session: &Session, envelopes: Vec<Envelope<'_>>, link: &Link) -> Result<()> {
    let mut sent = pin!(try_join_all(envelopes.into_iter().map(|(exchange, key, tickets)| async move {
        let (options, properties) = (BasicPublishOptions::default(), BasicProperties::default());
        session.channel.basic_publish(exchange.into(), key.into(), options, &Ticket::pack(tickets), properties).await
    })));
    if let Ok(outcome) = timeout(Duration::from_secs(2), &mut sent).await {
        return Ok(outcome.map(drop)?);
    }
    link.down("the broker has stopped reading; it may be short of memory or disk");
    sent.await?;
    link.up();
    Ok(())
}
