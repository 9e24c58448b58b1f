//! Publishing over HTTP.

use crate::prelude::*;

#[tokio::test]
async fn bad_requests_are_named_and_harm_no_neighbour() {
    let app = hooked(json!({"format": "raw"})).await;
    let events = format!("{USER}/events");
    let with_payload = |payload: String| format!(r#"{{"eventType":"{EVENT_TYPE}","payload":{payload}}}"#);
    let mistakes = [
        (r#"{"eventType": "order.paid", "#.to_owned(), 400, "JSON"),
        (String::new(), 422, "eventType"),
        (json!({"payload": 1}).to_string(), 422, "eventType"),
        (json!({"eventType": "order.payd"}).to_string(), 422, EVENT_TYPE),
        (json!({"eventType": EVENT_TYPE, "paylod": 1}).to_string(), 422, "payload"),
        (json!({"eventType": EVENT_TYPE, "event_type": "order.refunded"}).to_string(), 422, "twice"),
        (with_payload(format!("\"{}\"", "x".repeat(2 << 20))), 413, "payload"),
        (with_payload("[".repeat(10_000) + &"]".repeat(10_000)), 422, "nest"),
    ];
    for (body, status, cause) in &mistakes {
        let (refusal, _) = tokio::join!(app.api.post(&events, body), app.api.publish(1));
        refusal.problem(*status, cause);
    }
    let good = json!({"eventType": EVENT_TYPE});
    app.api.post(&format!("{SERVICE}/users/nobody/events"), &good).await.problem(404, "nobody");
    app.api.post("/v1/services/nothing/users/acme/events", &good).await.problem(404, "nothing");
    app.api.with_key("wrong").post(&events, &good).await.problem(401, "key");

    assert_eq!(app.delivered_bodies(mistakes.len()).await, vec!["1"; mistakes.len()]);
    assert_eq!(app.api.list(&events).await.len(), mistakes.len());
}

#[tokio::test]
async fn snake_case_works_alone_or_beside_camel_case() {
    let setline = Setline::start().await;
    let events = format!("{USER}/events");
    let snake = json!({"event_type": EVENT_TYPE, "idempotency_key": "k", "payload": {"left_alone": 1}});
    let mut both = snake.clone();
    both["eventType"] = EVENT_TYPE.into();
    let first = setline.api.post(&events, snake).await.expect(202);
    assert_eq!(setline.api.post(&events, both).await.expect(202)["id"], first["id"]);

    let event = setline.api.get(&format!("{events}/{}", text(&first["id"]))).await.expect(200);
    assert_eq!(json!([event["eventType"], event["payload"]]), json!([EVENT_TYPE, {"left_alone": 1}]));
}

#[tokio::test]
async fn a_batch_has_a_result_for_each_event() {
    let app = hooked(json!({"format": "raw"})).await;
    let batch = json!({"events": [
        {"user": "acme", "eventType": EVENT_TYPE, "payload": 1},
        {"user": "nobody", "eventType": EVENT_TYPE},
        {"user": "acme", "eventType": "order.payd"},
        {"user": "acme", "eventType": EVENT_TYPE, "paylod": 1},
        {"user": "nul\0", "eventType": EVENT_TYPE},
        "not an event",
        {"user": "acme", "event_type": EVENT_TYPE, "payload": 2},
    ]});
    let answer = app.api.post(&format!("{SERVICE}/events"), batch).await.expect(202);

    let results = answer["data"].as_array().unwrap();
    let statuses: Vec<u64> = results.iter().map(|result| result["status"].as_u64().unwrap()).collect();
    assert_eq!(statuses, [202, 404, 422, 422, 422, 422, 202], "{answer}");
    assert!(text(&results[1]["error"]["detail"]).contains("nobody"));
    assert!(text(&results[2]["error"]["detail"]).contains(EVENT_TYPE));
    app.api.get(&format!("{USER}/events/{}", text(&results[6]["id"]))).await.expect(200);
    assert_eq!(app.delivered_bodies(2).await, ["1", "2"]);
}

#[tokio::test]
async fn a_nul_in_any_text_is_refused_before_it_can_break_a_write() {
    let setline = Setline::start().await;
    for (field, value) in [
        ("title", json!("a\0b")),
        ("body", json!("a\0b")),
        ("idempotencyKey", json!("a\0b")),
        ("tags", json!(["a\0b"])),
    ] {
        let reply = setline.api.post(&format!("{USER}/events"), json!({"eventType": EVENT_TYPE, field: value})).await;
        reply.problem(422, field);
    }
}

#[tokio::test]
async fn each_limit_is_a_setting_and_exact() {
    let builder = Setline::builder().env("SETLINE_MAX_PAYLOAD_BYTES", 100).env("SETLINE_MAX_REQUEST_BYTES", 2000);
    let setline = builder.env("SETLINE_MAX_BATCH", 3).env("SETLINE_MAX_NESTING", 4).start().await;
    let (api, events) = (&setline.api, format!("{USER}/events"));
    let publish = async |payload: Value| api.post(&events, json!({"eventType": EVENT_TYPE, "payload": payload})).await;
    let batch = async |size| {
        let event = json!({"user": "acme", "eventType": EVENT_TYPE});
        api.post(&format!("{SERVICE}/events"), json!({"events": vec![event; size]})).await
    };

    publish("x".repeat(98).into()).await.expect(202);
    publish("x".repeat(99).into()).await.problem(413, "100");
    publish(json!([[[["[[[["]]]])).await.expect(202);
    publish(json!([[[[[1]]]]])).await.problem(422, "4");
    batch(3).await.expect(202);
    batch(4).await.problem(413, "3");
    api.post(&events, json!({"eventType": EVENT_TYPE}).to_string() + &" ".repeat(2000)).await.problem(413, "2000");
}
