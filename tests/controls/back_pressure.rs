//! `Retry-After`, and slowing to probes.

use crate::prelude::*;

#[tokio::test]
async fn retry_after_on_429_or_503_holds_the_whole_channel_and_then_all_arrive() {
    let setline = Setline::start().await;
    let mut hooks = Vec::new();
    for status in [429, 503] {
        let hook = Hook::new(&setline.api, json!({"maxConcurrency": 1, "retry": {"delays": [0.05]}})).await;
        hook.receiver.script(move |request| match request.number {
            1 => Answer::status(status).header("retry-after", 2),
            _ => Answer::ok(),
        });
        hooks.push(hook);
    }
    publish(&setline.api, 1..=10).await;

    for hook in hooks {
        hook.messages("delivered", 10).await;
        let requests = hook.receiver.requests();
        assert_eq!(requests.len(), 11);
        assert!(requests[1].at - requests[0].at >= Duration::from_millis(1_950));
    }
}

#[tokio::test]
async fn a_hold_survives_a_handover_and_ends_with_a_resume() {
    let (mut setline, hook) = start(json!({"retry": {"delays": [0.05]}})).await;
    hook.receiver.answer(Answer::status(429).header("retry-after", 600));
    setline.api.publish(1).await;
    setline.api.attempts(hook.receiver.first().await.message_id(), 1).await;
    hook.receiver.answer(Answer::ok());
    publish(&setline.api, 2..=5).await;

    setline.replace_dispatcher().await;
    let_dispatchers_look(&setline.api).await;
    assert_eq!(hook.count(), 1);

    hook.act("resume", json!({})).await;
    hook.messages("delivered", 5).await;
}

#[tokio::test]
async fn retry_after_on_another_status_holds_nothing() {
    let (setline, hook) = start(json!({"retry": {"delays": [0.05]}})).await;
    hook.receiver.answer(Answer::status(500).header("retry-after", 600));
    setline.api.publish(1).await;
    assert_eq!(attempts_used(&hook.messages("dead", 1).await), 2);
}

#[tokio::test]
async fn an_unreachable_receiver_gets_single_probes_until_one_succeeds() {
    let (setline, hook) = start(json!({"maxConcurrency": 1, "retry": {"delays": [0.05, 0.05]}})).await;
    hook.receiver.script(|request| Answer::status(if request.number <= 7 { 502 } else { 200 }));
    publish(&setline.api, 1..=100).await;

    assert_eq!(attempts_used(&hook.messages("delivered", 100).await), 107);
    // Five failures start the probes. The third of them succeeds.
    assert!(shortest_span(&hook.receiver.requests()[4..8], 1) >= Duration::from_millis(950));
}

#[tokio::test]
async fn a_backlog_outlasts_refused_connections_and_time_outs_with_its_attempts_unused() {
    let (setline, silent) = start(json!({"timeout": 0.3, "retry": {"delays": [0.05]}})).await;
    silent.receiver.answer(Answer::ok().hang());
    let (refusing, closed) = (Hook::new(&setline.api, json!({})).await, setline_local::free_port().unwrap());
    refusing.change(json!({"url": format!("http://{}/", closed.address()), "retry": {"delays": [0.05]}})).await;
    publish(&setline.api, 1..=200).await;

    silent.receiver.wait_for(14).await;
    for hook in [&silent, &refusing] {
        assert!((5..50).contains(&attempts_used(&hook.messages("pending", 200).await)));
    }
    silent.change(json!({"timeout": 10})).await;
    silent.receiver.release();
    refusing.change(json!({"url": refusing.receiver.url()})).await;
    for hook in [&silent, &refusing] {
        hook.messages("delivered", 200).await;
    }
}
