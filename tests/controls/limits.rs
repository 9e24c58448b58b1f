//! `rateLimit` and `maxConcurrency`.

use chrono::{DateTime, TimeDelta};

use crate::prelude::*;

#[tokio::test]
async fn one_a_minute_holds_across_two_dispatchers_and_handovers_and_waiting_uses_no_attempt() {
    let mut setline = Setline::builder().dispatchers(2).start().await;
    let hook = Hook::new(&setline.api, json!({"rateLimit": 1.0 / 60.0})).await;
    publish(&setline.api, 1..=5).await;
    hook.messages("delivered", 1).await;

    for _ in 0..2 {
        setline.replace_dispatcher().await;
    }
    let_dispatchers_look(&setline.api).await;
    assert_eq!(hook.count(), 1);
    assert_eq!(attempts_used(&hook.messages("pending", 4).await), 0);

    hook.change(json!({"rateLimit": null})).await;
    assert_eq!(hook.sorted_numbers(5).await, all(1..=5));
}

#[tokio::test]
async fn a_backlog_leaves_at_the_rate_limit_with_no_burst() {
    let (setline, hook) = start(json!({"rateLimit": 20})).await;
    publish(&setline.api, 1..=41).await;

    let mut starts = Vec::new();
    for message in hook.messages("delivered", 41).await {
        let attempt = setline.api.attempts(text(&message["id"]), 1).await.remove(0);
        starts.push(DateTime::parse_from_rfc3339(text(&attempt["startedAt"])).unwrap());
    }
    starts.sort();
    // A busy machine can make the first of a run late.
    assert!(starts.windows(21).all(|run| run[20] - run[0] > TimeDelta::milliseconds(850)), "{starts:#?}");
}

#[tokio::test]
async fn resuming_during_a_request_does_not_reset_the_pace() {
    let (setline, hook) = start(json!({"rateLimit": 1.0 / 60.0})).await;
    hook.receiver.answer(Answer::ok().hang());
    publish(&setline.api, 1..=2).await;
    hook.receiver.first().await;

    hook.act("pause", json!({})).await;
    hook.act("resume", json!({})).await;
    let_dispatchers_look(&setline.api).await;
    assert_eq!(hook.count(), 1);
}

#[tokio::test]
async fn max_concurrency_is_reached_and_never_passed_even_in_a_handover() {
    let (mut setline, hook) = start(json!({"maxConcurrency": 12, "timeout": 30})).await;
    hook.receiver.answer(Answer::ok().hang());
    publish(&setline.api, 1..=40).await;
    hook.receiver.wait_for(12).await;

    // The old owner hands the channel over with its requests still in flight.
    let mut old = setline.dispatchers.remove(0);
    setline.add_dispatcher().await;
    old.signal(setline_local::Signal::SIGTERM);
    setline.wait_for_even_shares().await;
    let_dispatchers_look(&setline.api).await;
    assert_eq!(hook.count(), 12);

    hook.receiver.release();
    assert!(old.wait_for_exit().await.success());
    assert_eq!(attempts_used(&hook.messages("delivered", 40).await), 40);
    assert_eq!(hook.sorted_numbers(40).await, all(1..=40));
}

#[tokio::test]
async fn limits_that_make_no_sense_are_refused_by_name() {
    let (setline, hook) = start(json!({})).await;
    for (field, value) in [("rateLimit", 0), ("rateLimit", -1), ("maxConcurrency", 0), ("timeout", 31), ("timeout", 0)]
    {
        setline.api.patch(&hook.path, json!({field: value})).await.problem(422, field);
    }
}
