//! A payload's bytes never change.

use std::collections::BTreeSet;

use crate::prelude::*;

#[tokio::test]
async fn github_payloads_arrive_byte_for_byte_and_signed() {
    let examples = run_javascript("examples.mjs", Value::Null).await;
    let examples = examples.as_array().unwrap();
    assert_eq!(examples.len(), 329);
    let app = hooked(json!({"format": "raw", "eventTypes": ["*"]})).await;
    for event_type in BTreeSet::from_iter(each(examples, "eventType")) {
        app.api.create(&format!("{SERVICE}/event_types"), event_type).await;
    }

    let (by_http, by_amqp) = examples.split_at(examples.len() / 2);
    for example in by_http {
        app.api.publish_as(USER, text(&example["eventType"]), text(&example["payload"])).await;
    }
    let message = |example: &Value| {
        let body = format!(r#"{{"user":"acme","payload":{}}}"#, text(&example["payload"]));
        json!({"routingKey": format!("shop.{}", text(&example["eventType"])), "body": body})
    };
    let messages: Vec<Value> = by_amqp.iter().map(message).collect();
    run_javascript("publish.mjs", json!({"url": app.setline.settings["SETLINE_AMQP_URL"], "messages": messages})).await;

    app.api.messages_in("delivered", examples.len()).await;
    let requests = app.receiver.requests();
    let mut arrived: Vec<_> =
        requests.iter().map(|request| (request.header("x-setline-event"), request.text())).collect();
    let mut sent: Vec<_> = each(examples, "eventType").into_iter().zip(each(examples, "payload")).collect();
    arrived.sort();
    sent.sort();
    assert!(arrived == sent, "{} arrived, and they differ from the {} sent", arrived.len(), sent.len());
    verify_signatures(&app.secret, "Setline", &requests).await;
}

#[tokio::test]
async fn bytes_are_the_same_on_retry_on_resend_and_in_history() {
    let app = hooked(quick_retries(2)).await;
    app.receiver.script(|request| Answer::status(if request.number == 1 { 500 } else { 200 }));
    let event = app.api.publish(AWKWARD).await;
    let messages = app.api.messages_in("delivered", 1).await;
    app.resend(text(&messages[0]["id"])).await;

    let requests = app.receiver.wait_for(3).await;
    assert!(requests[0].text().contains(&format!(r#""data":{AWKWARD}"#)), "{}", requests[0].text());
    assert!(requests.iter().all(|request| request.body == requests[0].body));
    verify_signatures(&app.secret, "Setline", &requests).await;
    let stored = app.api.get(&format!("{USER}/events/{event}")).await;
    assert!(stored.body.contains(&format!(r#""payload":{AWKWARD}"#)), "{}", stored.body);
}

#[tokio::test]
async fn any_json_value_is_a_payload_by_every_way_in() {
    let app = hooked(json!({"format": "raw"})).await;
    let amqp = app.setline.amqp().await;
    let payloads = [AWKWARD, "null", "false", "-0.0", "1e999", r#""日本語 \ud83d\ude00""#, "[\r\n\t]", "{ }"];
    for payload in payloads {
        let event = format!(r#"{{"user":"acme","eventType":"{EVENT_TYPE}","payload":{payload}}}"#);
        app.api.publish(payload).await;
        app.api.post(&format!("{SERVICE}/events"), format!(r#"{{"events":[{event}]}}"#)).await.expect(202);
        amqp.publish("shop.order.paid", event).await;
    }

    let mut sent = payloads.repeat(3);
    sent.sort();
    assert_eq!(app.delivered_bodies(sent.len()).await, sent);
}
