//! What must not grow: queues with the channels that are idle, and the disk with time.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use rand::distr::{Alphanumeric, SampleString};
use serde_json::{Value, json};
use setline_tests::*;
use tokio::time::{MissedTickBehavior, interval};

use crate::rig::{FORM, report};

const CHANNELS_A_USER: usize = 100;
const ACTIVE_A_USER: usize = 10;
/// Nine copies of each channel that want another event type. The API would take minutes.
const ADD_IDLE_CHANNELS: &str = "
    create temp table idle as select channels.*, copy from channels, generate_series(1, 9) copy;
    update idle set id = gen_random_uuid(), number = number + 10 * copy, event_types = '{order.refunded}';
    alter table idle drop copy;
    insert into channels select * from idle;
    insert into channel_health (channel_id) select id from idle;
    update users set version = version + 1";
const MEGABYTES_IN_TABLES: &str = "select sum(pg_total_relation_size(oid)) / 1e6 from pg_class
                                   where relnamespace = 'public'::regnamespace and relkind = 'r'";

#[tokio::test]
async fn only_the_channels_in_use_have_queues() {
    let _machine = if FORM.long { Some(FORM.take_machine().await) } else { None };
    let (setline, receiver) = (Setline::start().await, Receiver::start().await);
    let (api, users) = (&setline.api, FORM.pick(3, 1_000));
    let (subject, active) = (format!("{} channels", users * CHANNELS_A_USER), users * ACTIVE_A_USER);

    let started = Instant::now();
    let user_path = |user| format!("{SERVICE}/users/user{user}");
    let set_up = async |user| {
        api.put(&user_path(user), json!({})).await.ok();
        for _ in 0..ACTIVE_A_USER {
            api.channel_of(&user_path(user), &receiver.url(), json!({})).await;
        }
    };
    stream::iter(0..users).for_each_concurrent(8, set_up).await;
    report(&subject, &format!("{active} made through the API in {:.1?}", started.elapsed()));
    setline.database.sql(ADD_IDLE_CHANNELS).await;
    assert_eq!(api.get(&format!("{SERVICE}/stats")).await.expect(200)["totals"]["channels"], users * CHANNELS_A_USER);

    // One event for each user, at an even pace. Returns the messages' latencies, sorted.
    let send_round = async || {
        let (before, mut sent) = (receiver.requests().len(), Vec::new());
        let mut pace = interval(Duration::from_millis(10));
        for user in 0..users {
            pace.tick().await;
            sent.push(Instant::now());
            api.publish_as(&user_path(user), EVENT_TYPE, user).await;
        }
        let requests = receiver.wait_for(before + active).await;
        let latency = |request: &Received| request.at - sent[request.json()["data"].as_u64().unwrap() as usize];
        let mut latencies: Vec<Duration> = requests[before..].iter().map(latency).collect();
        latencies.sort();
        format!(
            "p50 {:.0?}, p99 {:.0?}, longest {:.0?}",
            latencies[active / 2],
            latencies[active * 99 / 100],
            latencies[active - 1]
        )
    };
    let started = Instant::now();
    report(&subject, &format!("{active} in use, with no queues yet: {}", send_round().await));
    let queues = async || setline.dispatchers[0].gauge("setline_queues").await;
    eventually_within(5 * PATIENCE, "the queues", async || (queues().await >= active).then_some(())).await;
    report(&subject, &format!("{active} queues made in {:.1?}", started.elapsed()));
    report(&subject, &format!("{active} in use, with queues: {}", send_round().await));

    let requests = receiver.requests();
    assert_eq!(requests.iter().map(Received::message_id).collect::<HashSet<_>>().len(), 2 * active);
    assert_eq!((requests.len(), queues().await), (2 * active, active));
}

#[tokio::test]
async fn disk_use_levels_off_over_several_retention_periods() {
    const PAYLOAD_BYTES: usize = 32 * 1_024;
    let _machine = FORM.share_machine().await;
    let period = Duration::from_secs(FORM.pick(3, 8));
    let setline = Setline::builder().env("SETLINE_RETENTION_DAYS", period.as_secs_f64() / 86_400.0).start().await;
    let receiver = Receiver::start().await;
    setline.api.channel(&receiver.url(), json!({"template": "{}"})).await;

    // Random, so that the database cannot compress it.
    let payload = Value::from(Alphanumeric.sample_string(&mut FORM.random(0), PAYLOAD_BYTES));
    let mut pace = interval(Duration::from_millis(FORM.pick(25, 10)));
    pace.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let (mut published, mut used) = (vec![0.0], Vec::new());
    for _ in 0..8 {
        let (end, mut total) = (Instant::now() + period, *published.last().unwrap());
        while pace.tick().await < end.into() {
            setline.api.publish(&payload).await;
            total += PAYLOAD_BYTES as f64 / 1e6;
        }
        published.push(total);
        used.push(setline.database.sql(MEGABYTES_IN_TABLES).await.parse::<f64>().unwrap());
    }

    report("retention", &format!("{:.0} MB published; MB in use after each {period:?}: {used:.0?}", published[8]));
    let peak = |sizes: &[f64]| sizes.iter().copied().fold(0.0, f64::max);
    assert!(peak(&used[4..]) - peak(&used[..4]) < (published[8] - published[4]) / 2.0);
}
