//! Keeps a queue and a consumer for each channel in use, through any loss of either.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use anyhow::{Result, bail};
use futures_util::StreamExt;
use lapin::options::{BasicConsumeOptions, QueueDeleteOptions};
use lapin::types::ShortString;
use lapin::{Channel, Consumer};
use parking_lot::Mutex;
use setline_domain::ChannelId;
use setline_runtime::health::Link;
use setline_runtime::metrics::METRICS;
use setline_runtime::task::Backoff;
use tokio::sync::Notify;
use tokio::task::{AbortHandle, JoinSet};

use crate::connection::{Session, timely};
use crate::{Broker, Ticket, topology};

const GENERATIONS: u32 = 3;

type OnTicket = Arc<dyn Fn(Ticket) + Send + Sync>;

#[derive(Clone, Default)]
pub struct Subscriptions {
    wishes: Arc<Mutex<Wishes>>,
    changed: Arc<Notify>,
}

#[derive(Default)]
struct Wishes {
    wanted: HashSet<ChannelId>,
    /// Channels to look at again, and whether an unwanted one's queue should go too.
    changed: VecDeque<(ChannelId, bool)>,
    connected: bool,
}

impl Subscriptions {
    pub fn subscribe(&self, channel: ChannelId) {
        self.wish(channel, true, false);
    }

    /// Leaves the queue for the channel's next owner.
    pub fn hand_over(&self, channel: ChannelId) {
        self.wish(channel, false, false);
    }

    pub fn retire(&self, channel: ChannelId) {
        self.wish(channel, false, true);
    }

    fn wish(&self, channel: ChannelId, wanted: bool, delete: bool) {
        let mut wishes = self.wishes.lock();
        let changed = if wanted { wishes.wanted.insert(channel) } else { wishes.wanted.remove(&channel) };
        if changed && wishes.connected {
            wishes.changed.push_back((channel, delete));
            self.changed.notify_one();
        }
    }

    /// `on_ticket` also gets every ticket that did not go by its own queue, whoever owns its channel.
    pub async fn run(self, broker: Broker, link: Link, on_ticket: impl Fn(Ticket) + Send + Sync + 'static) {
        let (on_ticket, mut backoff): (OnTicket, _) = (Arc::new(on_ticket), Backoff::default());
        loop {
            let Err(error) = self.serve(&broker, &link, &on_ticket, &mut backoff).await;
            self.wishes.lock().connected = false;
            METRICS.queues.set(0);
            link.down(error);
            backoff.wait().await;
        }
    }

    async fn serve(
        &self,
        broker: &Broker,
        link: &Link,
        on_ticket: &OnTicket,
        backoff: &mut Backoff,
    ) -> Result<std::convert::Infallible> {
        let session = broker.connect("lanes").await?;
        let unrouted = timely(topology::declare_unrouted_queue(&session.channel)).await?;
        let mut consumers =
            Consumers { session, scratch: None, generation: 0, active: HashMap::new(), tasks: JoinSet::new() };
        consumers.consume(unrouted, None, on_ticket).await?;
        {
            let mut wishes = self.wishes.lock();
            wishes.changed = wishes.wanted.iter().map(|channel| (*channel, false)).collect();
            wishes.connected = true;
        }
        link.up();
        *backoff = Backoff::default();
        loop {
            while let Some((channel, wanted, delete)) = self.next_change() {
                match (wanted, consumers.active.contains_key(&channel)) {
                    (true, false) => consumers.open(channel, on_ticket).await?,
                    (false, true) => consumers.close(channel, delete).await?,
                    _ => {}
                }
                METRICS.queues.set(consumers.active.len() as i64);
            }
            tokio::select! {
                () = self.changed.notified() => {}
                Some(ended) = consumers.tasks.join_next() => match ended {
                    Ok(None) => bail!("the broker closed the connection or cancelled its consumer"),
                    Ok(Some(channel)) => {
                        consumers.active.remove(&channel);
                        self.wishes.lock().changed.push_back((channel, false));
                    }
                    Err(_aborted) => {}
                },
            }
        }
    }

    fn next_change(&self) -> Option<(ChannelId, bool, bool)> {
        let mut wishes = self.wishes.lock();
        wishes.changed.pop_front().map(|(channel, delete)| (channel, wishes.wanted.contains(&channel), delete))
    }
}

struct Consumers {
    session: Session,
    /// A failed declare closes its AMQP channel, so declares stay off the one that consumes.
    scratch: Option<Channel>,
    /// The last that worked. A dead node can be slow to refuse a name, and holds most of its generation.
    generation: u32,
    active: HashMap<ChannelId, (ShortString, AbortHandle)>,
    tasks: JoinSet<Option<ChannelId>>,
}

impl Consumers {
    async fn open(&mut self, channel: ChannelId, on_ticket: &OnTicket) -> Result<()> {
        let mut failures = 0;
        let queue = loop {
            let scratch = self.take_scratch().await?;
            match timely(topology::declare_channel_queue(&scratch, channel, self.generation)).await {
                Ok(queue) => {
                    self.scratch = Some(scratch);
                    break queue;
                }
                Err(error) if failures + 1 == GENERATIONS => return Err(error),
                Err(_) => (failures, self.generation) = (failures + 1, (self.generation + 1) % GENERATIONS),
            }
        };
        let task = self.consume(queue.clone(), Some(channel), on_ticket).await?;
        self.active.insert(channel, (queue, task));
        Ok(())
    }

    async fn close(&mut self, channel: ChannelId, delete: bool) -> Result<()> {
        let Some((queue, task)) = self.active.remove(&channel) else { return Ok(()) };
        task.abort();
        if delete {
            let scratch = self.take_scratch().await?;
            // A queue that outlives this expires by itself.
            if timely(scratch.queue_delete(queue, QueueDeleteOptions::default())).await.is_ok() {
                self.scratch = Some(scratch);
            }
        }
        Ok(())
    }

    async fn take_scratch(&mut self) -> Result<Channel> {
        match self.scratch.take() {
            Some(scratch) => Ok(scratch),
            None => timely(self.session.connection.create_channel()).await,
        }
    }

    /// Tickets are not acknowledged: one vouches for nothing, and the sweep makes up for any that is lost.
    async fn consume(
        &mut self,
        queue: ShortString,
        channel: Option<ChannelId>,
        on_ticket: &OnTicket,
    ) -> Result<AbortHandle> {
        let options = BasicConsumeOptions { no_ack: true, ..Default::default() };
        let mut consumer: Consumer =
            timely(self.session.channel.basic_consume(queue, "".into(), options, topology::table([]))).await?;
        let on_ticket = on_ticket.clone();
        Ok(self.tasks.spawn(async move {
            while let Some(Ok(delivery)) = consumer.next().await {
                Ticket::unpack(&delivery.data).for_each(&*on_ticket);
            }
            channel
        }))
    }
}
