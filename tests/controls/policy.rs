//! `success`, `timeout`, and a service's defaults.

use crate::prelude::*;

#[tokio::test]
async fn non5xx_takes_any_answer_but_5xx_and_429() {
    let (setline, hook) = start(json!({"success": "non5xx", "retry": {"delays": []}})).await;
    hook.receiver.script(|request| Answer::status(number(request) as u16));
    for status in [200, 302, 404, 410, 429, 500] {
        setline.api.publish(status).await;
    }

    let statuses = |messages: Vec<Value>| messages.iter().map(|it| it["lastStatus"].clone()).collect::<Value>();
    assert_eq!(statuses(hook.messages("delivered", 4).await), json!([410, 404, 302, 200]));
    assert_eq!(statuses(hook.messages("dead", 2).await), json!([500, 429]));
}

#[tokio::test]
async fn a_retry_uses_the_timeout_of_the_moment() {
    let (setline, hook) = start(json!({"timeout": 0.3, "retry": {"delays": [3600]}})).await;
    hook.receiver.answer(Answer::ok().delay(Duration::from_secs(1)));
    setline.api.publish(1).await;
    let message = hook.receiver.first().await.message_id().to_owned();
    assert!(text(&setline.api.attempts(&message, 1).await[0]["error"]).contains("timed out"));

    hook.change(json!({"timeout": 20})).await;
    setline.api.act(&format!("{USER}/messages/{message}/resend")).await.expect(202);
    hook.messages("delivered", 1).await;
}

#[tokio::test]
async fn a_service_s_defaults_reach_running_channels_unless_they_have_their_own() {
    let (setline, plain) = start(json!({})).await;
    let strict = Hook::new(&setline.api, json!({"success": "2xx", "retry": {"delays": []}})).await;
    setline.api.publish(200).await;
    setline.api.messages_in("delivered", 2).await;

    setline.api.patch(SERVICE, json!({"success": "non5xx", "retry": {"delays": [0.05, 0.05]}})).await.expect(200);
    for hook in [&plain, &strict] {
        hook.receiver.script(|request| Answer::status(number(request) as u16));
    }
    for status in [404, 500] {
        setline.api.publish(status).await;
    }
    plain.messages("dead", 1).await;
    assert_eq!(plain.sorted_numbers(5).await, [200, 404, 500, 500, 500]);
    assert_eq!(attempts_used(&strict.messages("dead", 2).await), 2);

    strict.change(json!({"success": null})).await;
    setline.api.publish(404).await;
    strict.messages("delivered", 2).await;
}

#[tokio::test]
async fn a_service_sets_the_format_the_timeout_and_when_to_disable() {
    let (setline, receiver) = (Setline::start().await, Receiver::answering(Answer::ok().hang()).await);
    let defaults = json!({"format": "raw", "timeout": 0.5, "autoDisable": {"failures": 1, "afterSeconds": 0}});
    setline.api.patch(SERVICE, defaults).await.expect(200);
    let (path, _) = setline.api.channel(&receiver.url(), json!({})).await;
    setline.api.publish(7).await;

    let request = receiver.first().await;
    assert_eq!(request.text(), "7");
    let attempt = setline.api.attempts(request.message_id(), 1).await.remove(0);
    assert!(attempt["durationMs"].as_u64().unwrap() < 10_000, "{attempt}");
    assert_eq!(setline.api.get(&path).await.expect(200)["state"], "disabled");
}

#[tokio::test]
async fn stats_count_a_message_once_however_many_attempts_it_took() {
    let (setline, hook) = start(json!({"retry": {"delays": [0.05, 0.05, 0.05]}})).await;
    let mut tries = [0; 151];
    hook.receiver.script(move |request| {
        tries[number(request) as usize] += 1;
        Answer::status(if tries[number(request) as usize] < 4 { 500 } else { 200 })
    });
    publish(&setline.api, 1..=150).await;

    let totals = eventually("the stats", async || {
        let totals = setline.api.get(&format!("{SERVICE}/stats")).await.expect(200)["totals"].take();
        Some(totals).filter(|totals| totals["delivered"] == 150)
    })
    .await;
    let counts = ["messages", "pending", "dead", "attempts", "failedAttempts"].map(|name| totals[name].clone());
    assert_eq!(counts, [150, 0, 0, 600, 450]);
}
