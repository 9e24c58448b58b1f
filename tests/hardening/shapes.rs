//! Bodies within the size limit whose shape or number could cost far more than their size.

use crate::prelude::*;

#[tokio::test]
async fn wide_deep_and_repetitive_bodies_are_refused_in_little_memory() {
    let setline = ingest_only().await;
    let wide = |last| format!(r#""payload":[{}{last}]"#, r#"{"a":0},"#.repeat(600_000));
    for (fields, status, cause) in [
        (format!("{},{}", wide(0), wide(1)), 422, "twice"),
        (format!(r#""tags":[{}]{}"#, " ".repeat(2 * MIB), r#","tags":[]"#.repeat(9_000)), 422, "twice"),
        (format!(r#""payload":{}{}"#, "[".repeat(MIB), "]".repeat(MIB)), 422, "nesting"),
        (format!(r#""tags":[{}""]"#, r#""","#.repeat(200_000)), 413, "tags"),
        (r#""a":0,"#.repeat(200_000) + r#""a":0"#, 413, "entries"),
        (format!(r#""{}":0"#, "e".repeat(MIB)), 422, "unknown field"),
    ] {
        let reply =
            setline.api.post(&format!("{USER}/events"), format!(r#"{{"eventType":"order.paid",{fields}}}"#)).await;
        reply.problem(status, cause);
        assert!(reply.body.len() < KIB);
        assert_modest_memory(&setline);
    }
}

#[tokio::test]
async fn a_refusal_of_long_text_is_short() {
    let Setline { api, .. } = &ingest_only().await;
    let long = "é".repeat(100 * KIB);
    for (path, body) in [
        (format!("{USER}/events"), json!({"eventType": long})),
        (format!("{SERVICE}/events"), json!({"events": [{"eventType": EVENT_TYPE, "user": long}]})),
        (format!("{SERVICE}/replay"), json!({"from": long})),
        (format!("{USER}/channels"), json!({"type": long})),
        ("/v1/keys".into(), json!({"name": "key", "role": long})),
        ("/v1/keys".into(), json!({"name": "key", "role": "member", "service": long})),
    ] {
        let reply = api.post(&path, body).await;
        assert!(
            reply.status < 500 && reply.body.contains("éé…") && reply.body.len() < KIB,
            "{path}: {:.300}",
            reply.body
        );
    }
}

#[tokio::test]
async fn an_amqp_backlog_of_large_events_is_taken_in_order() {
    let (mut setline, receiver) = (Setline::start().await, Receiver::start().await);
    setline.api.channel(&receiver.url(), json!({"ordered": true, "format": "raw"})).await;
    setline.ingests[0].stop().await;
    let amqp = setline.amqp().await;
    let padding = " ".repeat(2 * MIB);
    for number in 0..60 {
        let padding = if (5..45).contains(&number) { &padding } else { "" };
        amqp.publish("shop.order.paid", format!(r#"{{"user":"acme","payload":{number}}}{padding}"#)).await;
    }
    setline.ingests[0].restart().await;
    // In mid-backlog, so that what was read ahead goes back.
    receiver.wait_for(8).await;
    setline.ingests[0].restart().await;
    let bodies: Vec<Value> = receiver.wait_for(60).await.iter().map(Received::json).collect();
    assert_eq!(bodies, Vec::from_iter(0..60));
    assert_modest_memory(&setline);
}
