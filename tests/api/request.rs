//! The webhook request.

use chrono::DateTime;

use crate::prelude::*;

#[tokio::test]
async fn the_envelope_and_headers_are_as_documented() {
    let app = hooked(json!({})).await;
    let events = format!("{USER}/events");
    app.api.post(&events, json!({"eventType": EVENT_TYPE})).await.expect(202);
    app.receiver.first().await;
    let full = json!({"eventType": EVENT_TYPE, "payload": {"n": 1}, "title": "Paid \"in full\"", "body": "<b>é</b>\n", "url": "https://example.com/1"});
    app.api.post(&events, &full).await.expect(202);

    let requests = app.receiver.wait_for(2).await;
    let particulars = [
        json!({"title": EVENT_TYPE, "body": ""}),
        json!({"title": full["title"], "body": full["body"], "url": full["url"], "data": {"n": 1}}),
    ];
    for (request, mut expected) in requests.iter().zip(particulars) {
        assert_eq!((&request.method, &*request.path), (&Method::POST, "/hook"));
        assert_eq!(request.header("content-type"), "application/json");
        assert_eq!(request.header("user-agent"), "Setline-Webhooks/1");
        assert_eq!(request.header("x-setline-event"), EVENT_TYPE);
        assert!(!request.headers.contains_key("x-setline-test"));

        let body = request.json();
        DateTime::parse_from_rfc3339(text(&body["createdAt"])).unwrap();
        expected["id"] = request.message_id().into();
        expected["event"] = EVENT_TYPE.into();
        expected["workspaceId"] = "acme".into();
        expected["createdAt"] = body["createdAt"].clone();
        assert_eq!(body, expected);
    }
    assert!(app.secret.starts_with("whsec_"));
    verify_signatures(&app.secret, "Setline", &requests).await;
}

#[tokio::test]
async fn a_service_brands_its_requests() {
    let app = hooked(json!({})).await;
    app.api.patch(SERVICE, json!({"brand": "DNSMigrator", "headerPrefix": "svix"})).await.expect(200);
    app.api.publish(1).await;

    let request = app.receiver.first().await;
    assert_eq!(request.header("user-agent"), "DNSMigrator-Webhooks/1");
    assert_eq!(request.header("x-dnsmigrator-event"), EVENT_TYPE);
    assert!(request.headers.keys().all(|name| !name.as_str().contains("setline")), "{:?}", request.headers);
    for part in ["id", "timestamp", "signature"] {
        assert_eq!(request.header(&format!("svix-{part}")), request.header(&format!("webhook-{part}")));
    }
    verify_signatures(&app.secret, "DNSMigrator", &[request]).await;
}

#[tokio::test]
async fn imported_secrets_sign_as_they_are() {
    let setline = Setline::start().await;
    for secret in ["whsec_c2V0bGluZSB0ZXN0cyBpbXBvcnQgdGhpcyBvbmU=", "an old shared secret"] {
        let receiver = Receiver::start().await;
        setline.api.channel(&receiver.url(), json!({"secret": secret})).await;
        setline.api.publish(1).await;
        verify_signatures(secret, "Setline", &receiver.wait_for(1).await).await;
    }
}

#[tokio::test]
async fn custom_headers_are_sent_until_the_host_changes() {
    let builder = Setline::builder().env("SETLINE_EGRESS_RESOLVE", "other.test=127.0.0.1");
    let app = hooked_on(builder, json!({"headers": {"Authorization": "Bearer first"}})).await;
    app.api.publish(1).await;
    assert_eq!(app.receiver.first().await.header("authorization"), "Bearer first");

    app.api.patch(&app.channel, json!({"url": app.receiver.url() + "/moved"})).await.expect(200);
    app.api.publish(2).await;
    assert_eq!(app.receiver.wait_for(2).await[1].header("authorization"), "Bearer first");

    app.api
        .patch(&app.channel, json!({"url": app.receiver.url().replace("127.0.0.1", "other.test")}))
        .await
        .expect(200);
    app.api.publish(3).await;
    assert!(!app.receiver.wait_for(3).await[2].headers.contains_key("authorization"));
}

#[tokio::test]
async fn https_needs_a_trusted_certificate() {
    let (trusted, stranger) = (Authority::generate(), Authority::generate());
    let setline = Setline::builder().env("SETLINE_EGRESS_CA_FILE", trusted.pem_file().display()).start().await;
    let (good, bad) =
        (Receiver::start_tls(&trusted, "127.0.0.1").await, Receiver::start_tls(&stranger, "127.0.0.1").await);
    for receiver in [&good, &bad] {
        setline.api.channel(&receiver.url(), quick_retries(1)).await;
    }
    setline.api.publish(1).await;

    setline.api.messages_in("delivered", 1).await;
    let dead = setline.api.messages_in("dead", 1).await;
    let attempts = setline.api.attempts(text(&dead[0]["id"]), 1).await;
    assert!(text(&attempts[0]["error"]).contains("certificate"), "{}", attempts[0]);
    assert_eq!((good.requests().len(), bad.requests().len()), (1, 0));
}

#[tokio::test]
async fn an_attempt_continues_the_producers_trace() {
    let [by_http, by_amqp] = ["0af7651916cd43dd8448eb211c80319c", "5b8aa5a2d2c872e8321cf37308d69df2"];
    let traceparent = |trace| format!("00-{trace}-b7ad6b7169203331-01");
    let app = hooked(json!({})).await;

    let request = app.api.json_request(Method::POST, &format!("{USER}/events"), json!({"eventType": EVENT_TYPE}));
    Reply::to(request.header("traceparent", traceparent(by_http))).await.expect(202);
    app.receiver.first().await;
    let mut headers = lapin::types::FieldTable::default();
    headers.insert("traceparent".into(), lapin::types::AMQPValue::LongString(traceparent(by_amqp).into()));
    let properties = lapin::BasicProperties::default().with_headers(headers);
    app.setline.amqp().await.publish_with("shop.order.paid", br#"{"user":"acme"}"#, properties).await;

    for (request, trace) in app.receiver.wait_for(2).await.iter().zip([by_http, by_amqp]) {
        assert_eq!(app.api.attempts(request.message_id(), 1).await[0]["traceId"], trace);
    }
}
