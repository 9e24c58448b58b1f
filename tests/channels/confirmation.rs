//! A webhook's challenge. The links in mail are tested in `email`.

use crate::prelude::*;

fn challenge(request: &Received) -> String {
    request.json()["data"]["challenge"].as_str().unwrap_or_default().to_owned()
}

#[tokio::test]
async fn a_webhook_gets_nothing_until_it_echoes_the_challenge_and_a_new_url_confirms_again() {
    let (setline, receiver) = (Setline::start().await, Receiver::start().await);
    let api = &setline.api;
    api.patch(SERVICE, json!({"requireConfirmation": true})).await.expect(200);
    // A mirror has agreed to nothing.
    receiver.script(|request| Answer::ok().body(request.body.clone()));
    let (channel, created) = api.channel(&receiver.url(), json!({})).await;
    assert_eq!(created["state"], "unconfirmed");
    assert!(text(&created["lastError"]).contains("data.challenge"));
    assert!(!created.to_string().contains(&challenge(&receiver.first().await)));
    api.publish(1).await;
    assert_eq!(api.act(&format!("{channel}/resume")).await.expect(200)["state"], "unconfirmed");
    assert_eq!(api.act(&format!("{channel}/test")).await.expect(200)["delivered"], true);
    assert_eq!(api.messages_in("pending", 1).await[0]["attemptCount"], 0);

    receiver.script(|request| Answer::ok().body(challenge(request)));
    let confirmed = api.act(&format!("{channel}/confirm")).await.expect(200);
    assert_eq!((text(&confirmed["state"]), &confirmed["lastError"]), ("active", &Value::Null));
    let requests = receiver.wait_for(4).await;
    assert_eq!(requests[2].header("x-setline-event"), "setline.channel.confirm");
    assert_eq!(requests[3].json()["data"], 1);
    verify_signatures(text(&created["secret"]), "Setline", &requests).await;

    let move_to = async |path: &str| api.patch(&channel, json!({"url": receiver.url() + path})).await.expect(200);
    receiver.answer(Answer::ok().body(challenge(&requests[0])));
    assert_eq!(move_to("").await["state"], "active");
    assert_eq!(move_to("/second").await["state"], "unconfirmed");
    receiver.script(|request| Answer::ok().body(json!({"challenge": challenge(request)}).to_string()));
    assert_eq!(move_to("/third").await["state"], "active");
}

#[tokio::test]
async fn a_customer_cannot_flood_a_destination_with_tests() {
    let (setline, receiver) = (Setline::builder().dispatchers(0).start().await, Receiver::start().await);
    let customer = customer(&setline.api).await;
    let test = format!("{}/test", customer.channel(&receiver.url(), json!({})).await.0);
    let refusal = eventually("a refusal", async || Some(customer.act(&test).await).filter(|it| it.status != 200)).await;
    refusal.problem(429, "too many tests");
    assert!(refusal.headers.contains_key("retry-after") && (30..37).contains(&receiver.requests().len()));
    setline.api.act(&test).await.expect(200);
}
