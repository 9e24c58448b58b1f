//! Auto-disable, pause and resume.

use crate::prelude::*;

fn disabled_after(failures: u32, seconds: f64) -> Value {
    json!({"autoDisable": {"failures": failures, "afterSeconds": seconds}, "retry": {"delays": vec![0.05; 99]}})
}

#[tokio::test]
async fn a_disabled_channel_is_sent_nothing_and_resuming_delivers_all() {
    let (setline, hook) = start(disabled_after(3, 0.0)).await;
    hook.receiver.answer(Answer::status(500));
    setline.api.publish(0).await;
    assert!(text(&hook.reaches("disabled").await["disabledReason"]).contains("500"));

    hook.receiver.answer(Answer::ok());
    publish(&setline.api, 1..=100).await;
    let_dispatchers_look(&setline.api).await;
    assert_eq!((hook.count(), attempts_used(&hook.messages("pending", 101).await)), (3, 3));

    hook.act("resume", json!({})).await;
    hook.messages("delivered", 101).await;
    assert_eq!(hook.sorted_numbers(104).await[3..], all(0..=100));
    assert!(hook.reaches("active").await["disabledReason"].is_null());
}

#[tokio::test]
async fn disabling_takes_both_the_failures_and_the_time_and_can_be_turned_off() {
    let (setline, patient) = start(disabled_after(2, 3_600.0)).await;
    let never = Hook::new(&setline.api, disabled_after(2, 0.0)).await;
    never.change(json!({"autoDisable": false})).await;
    let timed = Hook::new(&setline.api, disabled_after(2, 1.0)).await;
    for hook in [&patient, &never, &timed] {
        hook.receiver.answer(Answer::status(500));
    }
    setline.api.publish(1).await;

    timed.reaches("disabled").await;
    let requests = timed.receiver.requests();
    assert!(requests.last().unwrap().at - requests[0].at >= Duration::from_millis(500));
    for hook in [patient, never] {
        hook.receiver.wait_for(25).await;
        hook.reaches("active").await;
    }
}

#[tokio::test]
async fn a_success_or_a_resume_starts_the_count_again_and_tests_do_not_count() {
    let (setline, hook) = start(disabled_after(3, 0.0)).await;
    hook.receiver.script(|request| Answer::status(if request.number == 3 { 200 } else { 500 }));
    setline.api.publish(1).await;
    hook.messages("delivered", 1).await;
    for _ in 0..4 {
        hook.act("test", json!({})).await;
    }

    setline.api.publish(2).await;
    hook.reaches("disabled").await;
    assert_eq!(hook.count(), 3 + 4 + 3);
    hook.act("resume", json!({})).await;
    hook.reaches("disabled").await;
    assert_eq!(hook.count(), 3 + 4 + 3 + 3);
}

#[tokio::test]
async fn only_a_resume_with_catch_up_sends_what_the_pause_missed() {
    let (setline, catching_up) = start(json!({"filter": "payload != 3"})).await;
    let plain = Hook::new(&setline.api, json!({})).await;
    setline.api.publish(1).await;
    setline.api.messages_in("delivered", 2).await;
    for hook in [&catching_up, &plain] {
        hook.act("pause", json!({})).await;
    }
    publish(&setline.api, 2..=5).await;
    setline.api.publish_as(USER, "order.refunded", 99).await;

    catching_up.act("resume", json!({"catchUp": true})).await;
    plain.act("resume", json!({})).await;
    setline.api.publish(6).await;
    catching_up.messages("delivered", 5).await;
    let_dispatchers_look(&setline.api).await;
    assert_eq!(catching_up.sorted_numbers(5).await, [1, 2, 4, 5, 6]);
    assert_eq!(plain.sorted_numbers(2).await, [1, 6]);
}

#[tokio::test]
async fn one_call_resumes_a_whole_service() {
    let (setline, disabled) = start(disabled_after(1, 0.0)).await;
    let other = new_user(&setline.api, "other").await;
    let paused = Hook::of(&setline.api, &other, json!({})).await;
    paused.act("pause", json!({})).await;
    disabled.receiver.script(|request| Answer::status(if request.number == 1 { 500 } else { 200 }));
    setline.api.publish(1).await;
    setline.api.publish_as(&other, EVENT_TYPE, 2).await;
    disabled.reaches("disabled").await;

    setline.api.post(&format!("{SERVICE}/resume"), json!({"catchUp": true})).await.ok();
    assert_eq!((disabled.numbers(2).await, paused.numbers(1).await), (vec![1, 1], vec![2]));
}
