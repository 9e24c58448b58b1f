//! A long history, and how quickly the routes that read it answer.

use std::{collections::BTreeMap, time::Instant};

use anyhow::{Context, Result};
use chrono::{SecondsFormat, TimeDelta, Utc};
use futures_util::future::try_join_all;
use http::Method;
use serde_json::Value;

use crate::{
    api::{Api, Call},
    database,
    payload::EVENT_TYPE,
};

const WRITERS: u32 = 2;
const SAMPLES: usize = 100;

/// Writes `messages` finished messages, each with its event and attempt, spread over the site's
/// channels and the last 20 hours. Publishing that many would take a quarter of an hour.
pub async fn fill(url: &str, site: &str, messages: u32) -> Result<()> {
    try_join_all((0..WRITERS).map(async |writer| {
        let mut connection = database::connect(url).await?;
        for first in (0..messages).step_by(100_000).skip(writer as usize).step_by(WRITERS as usize) {
            let rows = sqlx::query(include_str!("history.sql")).bind(site).bind(i64::from(messages));
            rows.bind(i64::from(first)).bind(i64::from(messages.min(first + 100_000))).execute(&mut connection).await?;
        }
        anyhow::Ok(())
    }))
    .await?;
    let mut connection = database::connect(url).await?;
    sqlx::raw_sql("vacuum analyze events, messages, attempts").execute(&mut connection).await?;
    sqlx::raw_sql("checkpoint").execute(&mut connection).await?;
    Ok(())
}

/// The 99th percentile of each kind of route, over every user and over pages near and deep.
pub async fn time_routes(api: &Api, site: &str, users: u32) -> Result<BTreeMap<&'static str, f64>> {
    let mut connection = api.connection();
    let mut times = BTreeMap::<&'static str, Vec<f64>>::new();
    let mut get = async |kind: &'static str, path: String| {
        let began = Instant::now();
        let body = connection.call(Call::bare(Method::GET, path)).await?;
        times.entry(kind).or_default().push(began.elapsed().as_secs_f64() * 1e3);
        anyhow::Ok(serde_json::from_slice::<Value>(&body)?)
    };
    let service = format!("/v1/services/{site}");
    for sample in 0..SAMPLES {
        let name = format!("user-{}", sample as u32 % users);
        let user = format!("{service}/users/{name}");
        let depth = Utc::now() - TimeDelta::minutes(19 * 60 * sample as i64 / SAMPLES as i64);
        let before = format!("to={}", depth.to_rfc3339_opts(SecondsFormat::Secs, true));
        let page = get("p99 ms, messages by time", format!("{user}/messages?{before}")).await?;
        let field = |name: &str| page["data"][0][name].as_str().context("the history has a gap");
        let (message, event, channel) = (field("id")?, field("eventId")?, field("channelId")?);
        let cursor = format!("cursor={}", page["nextCursor"].as_str().unwrap_or_default());
        for (list, kinds) in [
            (
                "messages",
                ["p99 ms, messages, deep page", "p99 ms, messages by state", "p99 ms, messages, other filters"],
            ),
            ("events", ["p99 ms, events, deep page", "p99 ms, events by state", "p99 ms, events, other filters"]),
        ] {
            let owner = if sample % 2 == 0 { &service } else { &user };
            get(kinds[0], format!("{owner}/{list}?{cursor}")).await?;
            for state in ["pending", "delivered", "dead", "canceled"] {
                get(kinds[1], format!("{owner}/{list}?state={state}&{cursor}")).await?;
            }
            for filter in [
                format!("eventType={EVENT_TYPE}"),
                "eventType=setline.message.dead".into(),
                format!("channel={channel}"),
                format!("channel={channel}&state=dead"),
                format!("user={name}&eventType={EVENT_TYPE}"),
                format!("event={event}"),
            ] {
                get(kinds[2], format!("{owner}/{list}?{filter}&{before}")).await?;
            }
        }
        get("p99 ms, a message's attempts", format!("{user}/messages/{message}/attempts")).await?;
        get("p99 ms, stats", format!("{service}/stats")).await?;
        get("p99 ms, stats", format!("{service}/stats?from={}", depth.date_naive())).await?;
        for list in ["users", "channels", "audit"] {
            get("p99 ms, users, channels and audit", format!("{service}/{list}")).await?;
        }
    }
    let p99 = |mut times: Vec<f64>| {
        times.sort_by(f64::total_cmp);
        times[(times.len() * 99).div_ceil(100) - 1]
    };
    Ok(times.into_iter().map(|(kind, times)| (kind, p99(times))).collect())
}
