//! Making, changing, testing, pausing and deleting channels.

use crate::prelude::*;

#[tokio::test]
async fn an_event_reaches_the_matching_channels_of_its_own_user() {
    let (setline, receiver) = (Setline::start().await, Receiver::start().await);
    let api = &setline.api;
    api.create(&format!("{SERVICE}/event_types"), "orders").await;
    api.create(&format!("{SERVICE}/users"), "other").await;
    api.channel_of(&format!("{SERVICE}/users/other"), &receiver.url(), json!({"eventTypes": ["*"]})).await;
    for (name, event_types) in
        [("all", json!(["*", EVENT_TYPE])), ("exact", json!([EVENT_TYPE])), ("prefix", json!(["order.*"]))]
    {
        api.channel(&format!("{}/{name}", receiver.url()), json!({"eventTypes": event_types})).await;
    }
    for event_type in [EVENT_TYPE, "order.refunded", "orders"] {
        api.publish_as(USER, event_type, 1).await;
    }

    api.messages_in("delivered", 6).await;
    api.messages_in("pending", 0).await;
    let requests = receiver.requests();
    let mut arrived: Vec<_> =
        requests.iter().map(|request| (&*request.path, request.header("x-setline-event"))).collect();
    arrived.sort();
    let expected = [
        ("/hook/all", "order.paid"),
        ("/hook/all", "order.refunded"),
        ("/hook/all", "orders"),
        ("/hook/exact", "order.paid"),
        ("/hook/prefix", "order.paid"),
        ("/hook/prefix", "order.refunded"),
    ];
    assert_eq!(arrived, expected);
}

#[tokio::test]
async fn mistakes_in_a_channel_are_named() {
    let (setline, receiver) = (Setline::start().await, Receiver::start().await);
    let (channels, url) = (format!("{USER}/channels"), receiver.url());
    for (request, cause) in [
        (json!({"url": url, "eventType": EVENT_TYPE}), "eventTypes"),
        (json!({"url": url}), "eventTypes"),
        (json!({"url": url, "eventTypes": []}), "eventTypes"),
        (json!({"url": url, "eventTypes": ["order.payd"]}), EVENT_TYPE),
        (json!({"eventTypes": ["*"]}), "url"),
        (json!({"url": "not a url", "eventTypes": ["*"]}), "url"),
        (json!({"url": url, "eventTypes": ["*"], "timeout": 31}), "timeout"),
        (json!({"url": url, "eventTypes": ["*"], "retry": {"delays": [-1]}}), "delays"),
        (json!({"url": url, "eventTypes": ["*"], "headers": {"X-Note": "two\r\nlines"}}), "header"),
    ] {
        setline.api.post(&channels, request).await.problem(422, cause);
    }
    assert!(setline.api.list(&channels).await.is_empty());
}

#[tokio::test]
async fn put_by_name_can_be_repeated_and_subscriptions_are_channels() {
    let (setline, receiver) = (Setline::start().await, Receiver::start().await);
    let (api, path) = (&setline.api, format!("{USER}/channels/billing"));
    let created = api.put(&path, json!({"url": receiver.url(), "eventTypes": ["*"]})).await.expect(201);
    let updated = api.put(&path, json!({"url": receiver.url(), "event_types": [EVENT_TYPE]})).await.expect(200);
    assert_eq!((&updated["id"], &updated["eventTypes"]), (&created["id"], &json!([EVENT_TYPE])));
    assert_eq!(each(&api.list(&format!("{USER}/subscriptions")).await, "id"), [text(&created["id"])]);

    api.publish(1).await;
    verify_signatures(text(&created["secret"]), "Setline", &receiver.wait_for(1).await).await;
}

#[tokio::test]
async fn a_change_on_one_replica_applies_at_once_on_another() {
    let app = hooked_on(Setline::builder().ingests(2), json!({})).await;
    let other = app.setline.replica(1);
    for round in 1..=10 {
        let change =
            json!({"url": format!("{}/{round}", app.receiver.url()), "headers": {"X-Round": round.to_string()}});
        app.api.patch(&app.channel, change).await.expect(200);
        other.publish(round).await;
        let request = app.receiver.wait_for(round).await.remove(round - 1);
        assert_eq!((&*request.path, request.header("x-round")), (&*format!("/hook/{round}"), &*round.to_string()));
    }

    app.api.channel(&app.receiver.url(), json!({})).await;
    app.api.delete(&app.channel).await.ok();
    let event = other.publish(0).await;
    let messages = other.list(&format!("{USER}/messages?event={event}")).await;
    assert!(messages.len() == 1 && !app.channel.ends_with(text(&messages[0]["channelId"])), "{messages:?}");
}

#[tokio::test]
async fn a_retry_goes_to_the_current_url() {
    let (app, repaired) = (hooked(json!({"retry": {"delays": vec![0.5; 10]}})).await, Receiver::start().await);
    app.receiver.answer(Answer::status(500));
    app.api.publish(1).await;
    let failed = app.receiver.first().await;

    app.api.patch(&app.channel, json!({"url": repaired.url()})).await.expect(200);
    assert_eq!(repaired.first().await.message_id(), failed.message_id());
}

#[tokio::test]
async fn a_test_reports_its_outcome_even_when_paused() {
    let app = hooked(json!({"eventTypes": ["order.refunded", EVENT_TYPE]})).await;
    let test = async || app.api.act(&format!("{}/test", app.channel)).await.expect(200);
    let outcome = test().await;
    let request = app.receiver.first().await;
    assert_eq!(
        json!([outcome["delivered"], outcome["status"], outcome["messageId"]]),
        json!([true, 200, request.message_id()])
    );
    assert_eq!(json!([request.json()["test"], request.json()["event"]]), json!([true, "order.refunded"]));
    assert!(request.headers.contains_key("x-setline-test"));
    verify_signatures(&app.secret, "Setline", &[request]).await;

    app.api.act(&format!("{}/pause", app.channel)).await.ok();
    app.receiver.answer(Answer::status(500));
    let outcome = test().await;
    assert_eq!(json!([outcome["delivered"], outcome["status"]]), json!([false, 500]));
    app.api.messages_in("pending", 0).await;
}

#[tokio::test]
async fn a_paused_channel_gets_no_new_messages_and_its_unfinished_ones_wait() {
    let mut app = hooked(json!({"format": "raw"})).await;
    app.setline.dispatchers[0].stop().await;
    app.api.publish(1).await;
    app.api.act(&format!("{}/pause", app.channel)).await.ok();
    assert_eq!(app.api.get(&app.channel).await.expect(200)["state"], "paused");

    // A later delivery to another channel shows that the dispatcher has had its chance.
    let witness = Receiver::start().await;
    app.api.channel(&witness.url(), json!({})).await;
    app.setline.dispatchers[0].restart().await;
    app.api.publish(2).await;
    app.api.messages_in("delivered", 1).await;
    app.api.messages_in("pending", 1).await;
    assert_eq!(app.receiver.connections(), 0);

    app.api.act(&format!("{}/resume", app.channel)).await.ok();
    app.api.publish(3).await;
    assert_eq!(app.delivered_bodies(4).await, ["1", "3"]);
}

#[tokio::test]
async fn deleting_a_channel_cancels_its_unfinished_messages() {
    let app = hooked(distant_retry()).await;
    app.receiver.answer(Answer::status(500));
    app.api.publish(1).await;
    app.api.attempts(app.receiver.first().await.message_id(), 1).await;

    app.api.delete(&app.channel).await.ok();
    app.api.get(&app.channel).await.problem(404, "channel");
    app.api.messages_in("canceled", 1).await;
    app.api.publish(2).await;
    assert_eq!(app.api.list(&format!("{USER}/messages")).await.len(), 1);
}
