//! Failed attempts, dead letters and resending.

use chrono::DateTime;

use crate::prelude::*;

#[tokio::test]
async fn five_failures_make_a_dead_letter_that_a_resend_delivers() {
    let app = hooked(quick_retries(5)).await;
    app.receiver.answer(Answer::status(403).body("go away"));
    let event = app.api.publish(1).await;

    let message = app.api.messages_in("dead", 1).await.remove(0);
    let id = text(&message["id"]);
    assert_eq!((&message["attemptCount"], app.receiver.requests().len()), (&json!(5), 5));
    let attempts = app.api.attempts(id, 5).await;
    assert_eq!(attempts.len(), 5);
    for (number, attempt) in (1..).zip(&attempts) {
        assert_eq!(json!([attempt["number"], attempt["status"], attempt["response"]]), json!([number, 403, "go away"]));
        assert!(attempt["durationMs"].is_number() && attempt["startedAt"].is_string(), "{attempt}");
    }

    let notice = app.setline.amqp().await.take("setline.dead-letters").await;
    let notice: Value = serde_json::from_slice(&notice.data).unwrap();
    assert_eq!(json!([notice["messageId"], notice["eventId"]]), json!([id, event]));
    assert_eq!(json!([notice["channelId"], notice["reason"]]), json!([message["channelId"], text(&message["reason"])]));
    assert_eq!(notice["userId"], app.api.get(USER).await.expect(200)["id"]);
    assert_eq!(notice["serviceId"], app.api.get(SERVICE).await.expect(200)["id"]);
    assert!(notice.get("payload").is_none());

    // A fresh round: it may fail again before it succeeds.
    app.receiver.script(|request| Answer::status(if request.number < 8 { 403 } else { 204 }));
    app.resend(id).await;
    app.api.messages_in("delivered", 1).await;
    assert_eq!(app.receiver.requests().iter().map(Received::message_id).collect::<Vec<_>>(), [id; 8]);
}

#[tokio::test]
async fn the_default_is_five_attempts_and_resending_a_pending_message_keeps_its_retries() {
    let app = hooked(json!({})).await;
    let retry = app.api.get(&app.channel).await.expect(200)["retry"].take();
    assert_eq!(retry, json!({"delays": [10, 150, 2400, 36000]}));
    app.receiver.answer(Answer::status(500));
    app.api.publish(1).await;
    let id = app.receiver.first().await.message_id().to_owned();
    let path = format!("{USER}/messages/{id}");

    let attempt = app.api.attempts(&id, 1).await.remove(0);
    let message = app.api.get(&path).await.expect(200);
    let time = |value| DateTime::parse_from_rfc3339(text(value)).unwrap();
    assert!((time(&message["nextAttemptAt"]) - time(&attempt["startedAt"])).num_seconds() >= 5, "{message}");

    for attempts in 2..=6 {
        app.resend(&id).await;
        app.api.attempts(&id, attempts).await;
    }
    assert_eq!(app.api.get(&path).await.expect(200)["state"], "pending");
}

#[tokio::test]
async fn each_channel_of_an_event_retries_by_itself() {
    let app = hooked(json!({})).await;
    let mut flaky = Vec::new();
    for _ in 0..3 {
        let receiver = Receiver::start().await;
        receiver.script(|request| Answer::status(if request.number == 1 { 500 } else { 200 }));
        app.api.channel(&receiver.url(), quick_retries(5)).await;
        flaky.push(receiver);
    }
    app.api.publish(1).await;

    app.api.messages_in("delivered", 4).await;
    assert_eq!(flaky.iter().map(|receiver| receiver.requests().len()).collect::<Vec<_>>(), [2, 2, 2]);
    assert_eq!(app.receiver.requests().len(), 1, "the healthy sibling was sent the event again");
}

#[tokio::test]
async fn last_error_is_set_by_a_failure_and_cleared_by_a_success() {
    let app = hooked(distant_retry()).await;
    let last_error = async || app.api.get(&app.channel).await.expect(200)["lastError"].take();
    assert_eq!(last_error().await, Value::Null);

    app.receiver.answer(Answer::status(500));
    app.api.publish(1).await;
    let error = eventually("lastError", async || Some(last_error().await).filter(|error| !error.is_null())).await;
    assert!(error.to_string().contains("500"), "{error}");

    app.receiver.answer(Answer::ok());
    app.api.publish(2).await;
    eventually("lastError to clear", async || last_error().await.is_null().then_some(())).await;
}

#[tokio::test]
async fn a_redirect_is_a_failure_and_is_not_followed() {
    let (app, target) = (hooked(quick_retries(1)).await, Receiver::start().await);
    app.receiver.answer(Answer::status(307).header("location", target.url()));
    app.api.publish(1).await;

    app.api.messages_in("dead", 1).await;
    assert_eq!(target.connections(), 0);
}

#[tokio::test]
async fn a_silent_receiver_times_out() {
    let app = hooked(json!({"timeout": 1, "retry": {"delays": []}})).await;
    app.receiver.answer(Answer::ok().hang());
    app.api.publish(1).await;

    let attempt = app.api.attempts(app.receiver.first().await.message_id(), 1).await.remove(0);
    assert!(attempt["status"].is_null() && text(&attempt["error"]).contains("timed out"), "{attempt}");
}

#[tokio::test]
async fn no_answer_can_break_the_record() {
    let app = hooked(quick_retries(5)).await;
    // Whatever the cap on stored answers, it cuts a character of one of the long ones.
    let long = ["", "a", "aa"].map(|padding| (padding.to_owned() + &"€".repeat(100_000)).into_bytes());
    let bodies = [&[b"before\0after".to_vec(), b"\xff\xfe\xc3".to_vec()], &long[..]].concat();
    let count = bodies.len();
    app.receiver.script(move |request| Answer::ok().body(bodies[(request.number - 1) % count].clone()));
    for number in 0..count {
        app.api.publish(number).await;
    }

    for message in app.api.messages_in("delivered", count).await {
        let attempts = app.api.attempts(text(&message["id"]), 1).await;
        assert_eq!(attempts.len(), 1);
        assert!((1..100_000).contains(&text(&attempts[0]["response"]).len()));
    }
    assert_eq!(app.receiver.requests().len(), count);
}

#[tokio::test]
async fn a_back_off_survives_a_restart_of_everything() {
    let mut app = hooked(json!({"retry": {"delays": [2]}})).await;
    app.receiver.script(|request| Answer::status(if request.number == 1 { 500 } else { 200 }));
    app.api.publish(1).await;
    app.api.attempts(app.receiver.first().await.message_id(), 1).await;

    for node in app.setline.nodes() {
        node.restart().await;
    }
    app.api.messages_in("delivered", 1).await;
    assert_eq!(app.receiver.requests().len(), 2);
}
