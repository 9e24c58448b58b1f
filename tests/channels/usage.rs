//! Counting what a service sends, and limiting it.

use crate::prelude::*;

/// Each point of a series as `name=value`, sorted.
fn series(stats: &Value, series: &str, field: &str) -> Vec<String> {
    let points = stats[series].as_array().unwrap().iter();
    let mut points: Vec<_> = points.map(|point| format!("{}={}", text(&point["name"]), point[field])).collect();
    points.sort();
    points
}

#[tokio::test]
async fn stats_have_totals_and_each_series() {
    let (setline, other) = (Setline::start().await, format!("{SERVICE}/users/other"));
    let slow = Receiver::answering(Answer::ok().delay(Duration::from_millis(100))).await;
    let (api, broken) = (&setline.api, Receiver::answering(Answer::status(500)).await);
    api.put(&other, "{}").await.expect(201);
    api.channel(&slow.url(), json!({"name": "slow"})).await;
    let fields = json!({"name": "broken", "eventTypes": ["*"], "retry": {"delays": [0]}});
    api.channel_of(&other, &broken.url(), fields).await;
    for (user, event_type) in [(USER, EVENT_TYPE), (USER, EVENT_TYPE), (USER, "order.refunded"), (&other, EVENT_TYPE)] {
        api.publish_as(user, event_type, 1).await;
    }
    api.messages_in("delivered", 2).await;
    api.messages_in("dead", 1).await;

    let stats = api.get(&format!("{SERVICE}/stats")).await.expect(200);
    let totals = ["users", "channels", "events", "messages", "delivered", "dead", "pending", "attempts"];
    assert_eq!(totals.map(|name| &stats["totals"][name]), [2, 2, 4, 3, 2, 1, 0, 4]);
    assert_eq!(series(&stats, "byEventType", "events"), ["order.paid=3", "order.refunded=1"]);
    assert_eq!(series(&stats, "byStatusCode", "attempts"), ["200=2", "500=2"]);
    assert_eq!(series(&stats, "byUser", "events"), ["acme=3", "other=1"]);
    assert_eq!(series(&stats, "byChannel", "failureRate"), ["broken=1.0", "slow=0.0"]);
    assert!(stats["byChannel"][1]["latencyMs"].as_f64() >= Some(100.0), "{stats}");
    let days = stats["byDate"].as_array().unwrap();
    assert_eq!(days.iter().filter_map(|day| day["events"].as_u64()).sum::<u64>(), 4);

    let events = async |path: String| api.get(&path).await.expect(200)["totals"]["events"].clone();
    assert_eq!(events(format!("{SERVICE}/stats?from={}", text(&days[0]["key"]))).await, 4);
    assert_eq!(events(format!("{SERVICE}/stats?to=2020-01-01")).await, 0);
    api.create("/v1/services", "quiet").await;
    assert_eq!(events("/v1/services/quiet/stats".into()).await, 0);
}

#[tokio::test]
async fn a_publish_rate_limit_refuses_the_excess_until_it_is_lifted() {
    let setline = Setline::builder().dispatchers(0).start().await;
    let api = &setline.api;
    let publish = async || api.post(&format!("{USER}/events"), json!({"eventType": EVENT_TYPE})).await;
    publish().await.expect(202);
    api.patch(SERVICE, json!({"publishRateLimit": 0.01})).await.expect(200);
    publish().await.expect(202);
    let refusal = publish().await;
    refusal.problem(429, "publishRateLimit");
    assert!((1..=100).contains(&refusal.headers["retry-after"].to_str().unwrap().parse::<u32>().unwrap()));
    let batch = json!({"events": [{"user": "acme", "eventType": EVENT_TYPE}]});
    api.post(&format!("{SERVICE}/events"), batch).await.problem(429, "publishRateLimit");
    assert_eq!(api.list(&format!("{USER}/events")).await.len(), 2);

    api.patch(SERVICE, json!({"publishRateLimit": 0})).await.problem(422, "publishRateLimit");
    api.patch(SERVICE, json!({"publishRateLimit": null})).await.expect(200);
    eventually("a 202", async || (publish().await.status == 202).then_some(())).await;
}
