//! Two ingest replicas and two dispatchers under load, for a test to break.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::json;
use setline_tests::{Answer, Api, Builder, PATIENCE, Receiver, SERVICE, Setline, eventually, text};
use tokio::sync::OwnedRwLockWriteGuard;
use tokio::task::JoinSet;
use tokio::time::{sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::ledger::{self, Control, Stream};
use super::producer::{Load, Producer, user_of};
use super::{FORM, report};

/// The streams come in groups of these: each with its control, and whether it is published over AMQP.
const MIX: [(Control, bool); 8] = [
    (Control::None, false),
    (Control::None, false),
    (Control::None, true),
    (Control::Ordered, false),
    (Control::Ordered, false),
    (Control::Ordered, true),
    (Control::RateLimit, false),
    (Control::MaxConcurrency, false),
];

pub struct Trial {
    pub setline: Setline,
    pub channels: Vec<String>,
    pub random: StdRng,
    fault: String,
    load: Arc<Load>,
    producers: JoinSet<()>,
    recoveries: Vec<String>,
    _receiver: Receiver,
}

impl Trial {
    pub async fn start(fault: &str, builder: Builder) -> Self {
        Self::start_on(fault, builder.ingests(2).dispatchers(2).start().await).await
    }

    pub async fn start_on(fault: &str, setline: Setline) -> Self {
        let mix = MIX.repeat(FORM.pick(3, 5));
        let load = Arc::new(Load {
            streams: Mutex::new(mix.iter().map(|&(control, over_amqp)| Stream::new(control, over_amqp)).collect()),
            replicas: (0..setline.ingests.len()).map(|index| setline.replica(index)).collect(),
            brokers: setline.settings["SETLINE_AMQP_URL"].split(',').map(String::from).collect(),
            amqp_gate: Arc::default(),
            stop: CancellationToken::new(),
        });
        let receiver = receiver_for(load.clone()).await;
        setline.wait_for_even_shares().await;

        // A time-out that a fault causes should not add the default ten seconds to its recovery.
        let defaults = json!({"format": "raw", "retry": {"delays": [1, 1, 1, 1]}});
        setline.api.patch(SERVICE, defaults).await.expect(200);
        let (mut channels, mut producers) = (Vec::new(), JoinSet::new());
        for (stream, (control, _)) in mix.into_iter().enumerate() {
            let user = format!("{SERVICE}/users/{}", user_of(stream));
            setline.api.put(&user, json!({})).await.ok();
            let (_, channel) = setline.api.channel_of(&user, &receiver.url(), control.fields()).await;
            channels.push(text(&channel["id"]).to_owned());
            producers.spawn(Producer::new(load.clone(), stream).run());
        }

        let (fault, random, recoveries) = (fault.into(), FORM.random(0), Vec::new());
        let mut trial = Self { setline, channels, random, fault, load, producers, recoveries, _receiver: receiver };
        trial.wait_until_whole().await;
        trial
    }

    /// Lets the load run on to a random moment.
    pub async fn linger(&mut self) {
        sleep(Duration::from_millis(self.random.random_range(0..1_000))).await;
    }

    /// Waits until every HTTP stream has had further events accepted and delivered.
    pub async fn keeps_delivering(&self) {
        self.wait_for_progress(|stream| !stream.over_amqp).await;
    }

    async fn wait_for_progress(&self, chosen: fn(&Stream) -> bool) {
        let before = self.each(|stream| stream.accepted);
        eventually("delivery to go on", async || {
            let delivered = self.each(|stream| chosen(stream).then(|| stream.accepted - stream.missing()));
            delivered.iter().zip(&before).all(|(now, before)| now.is_none_or(|now| now > before + 1)).then_some(())
        })
        .await;
    }

    /// Stops the AMQP producers until the guard is dropped, and waits until the broker holds none of their events.
    pub async fn drain_intake(&self) -> OwnedRwLockWriteGuard<()> {
        let gate = self.load.amqp_gate.clone().write_owned().await;
        let is_drained = |stream: &Stream| !stream.over_amqp || stream.missing() == 0;
        eventually("the intake to drain", async || (!self.each(is_drained).contains(&false)).then_some(())).await;
        gate
    }

    /// Waits until all is working again, and notes how long after `since` latency was normal.
    pub async fn recover(&mut self, since: Instant) {
        self.wait_until_whole().await;
        // A machine that is busy with other work may never be that quick, which is no failure.
        let normal = timeout(Duration::from_secs(FORM.pick(5, 60)), self.first_normal_spell(since)).await;
        self.recoveries
            .push(normal.map_or("too busy to tell".into(), |start| format!("{:.1} s", (start - since).as_secs_f64())));
    }

    async fn wait_until_whole(&mut self) {
        self.wait_for_progress(|stream| stream.control.backlog().is_none()).await;
        self.producers.try_join_next().transpose().expect("a producer failed");
        for node in self.setline.nodes().filter_map(|node| node.is_running().then_some(&*node)) {
            let api = Api::new(&node.url(), "");
            let is_connected = async || !api.get("/readyz").await.body.contains("false");
            eventually("every connection", async || is_connected().await.then_some(())).await;
        }
        eventually("every channel's queue to be consumed", async || {
            let mut queues = 0;
            for dispatcher in &self.setline.dispatchers {
                queues += dispatcher.gauge("setline_queues").await;
            }
            (queues == self.channels.len()).then_some(())
        })
        .await;
    }

    async fn first_normal_spell(&self, mut start: Instant) -> Instant {
        loop {
            sleep_until(ledger::judgeable_at(start).into()).await;
            if ledger::was_normal(&self.load.streams.lock().unwrap(), start) {
                return start;
            }
            start += Duration::from_millis(100);
        }
    }

    /// Stops the load. Nothing may be missing, out of order or repeated under another id.
    pub async fn finish(mut self) {
        self.settle().await;
    }

    /// The same, and nothing may have been repeated or have passed a limit.
    pub async fn finish_exactly(mut self) {
        self.settle().await;
        assert_eq!(self.sum(Stream::duplicates), 0, "duplicates");
        self.each(Stream::assert_limits);
    }

    async fn settle(&mut self) {
        self.load.stop.cancel();
        let producers = std::mem::take(&mut self.producers);
        timeout(PATIENCE, producers.join_all()).await.expect("an event is still not accepted");

        // While a message is pending it could still be repeated.
        let (pending, deadline) = (format!("{SERVICE}/messages?state=pending"), Instant::now() + PATIENCE);
        let is_settled = async || self.sum(Stream::missing) == 0 && self.setline.api.list(&pending).await.is_empty();
        while !is_settled().await && Instant::now() < deadline {
            sleep(Duration::from_millis(100)).await;
        }

        let (accepted, missing) = (self.sum(|stream| stream.accepted), self.sum(Stream::missing));
        let (duplicates, recoveries) = (self.sum(Stream::duplicates), self.recoveries.join(", "));
        let finding =
            format!("{accepted} accepted, {missing} missing, {duplicates} duplicates, normal after {recoveries}");
        report(&self.fault, &finding);
        assert!(is_settled().await, "accepted events are missing or still pending");
        self.each(Stream::assert_ids_and_order);
        assert!(self.setline.nodes().all(|node| node.is_running()), "a process ended");
    }

    fn each<T>(&self, read: impl Fn(&Stream) -> T) -> Vec<T> {
        self.load.streams.lock().unwrap().iter().map(read).collect()
    }

    fn sum(&self, count: impl Fn(&Stream) -> usize) -> usize {
        self.each(count).iter().sum()
    }
}

async fn receiver_for(load: Arc<Load>) -> Receiver {
    let receiver = Receiver::start().await;
    receiver.script(move |request| {
        let payload = request.json();
        let [stream, number] = ["stream", "number"].map(|field| payload[field].as_u64().unwrap() as usize);
        let stream = &mut load.streams.lock().unwrap()[stream];
        stream.arrive(number, request.message_id(), request.at);
        Answer::ok().delay(stream.control.answer_time())
    });
    receiver
}
