//! Ordered channels.

use crate::prelude::*;

#[tokio::test]
async fn order_holds_through_failures_and_a_restart() {
    let (mut setline, hook) = start(json!({"ordered": true, "retry": {"delays": [0.3, 0.3]}})).await;
    let slow = |status| Answer::status(status).delay(Duration::from_millis(10));
    hook.receiver.script(move |request| slow(if matches!(request.number, 3 | 4) { 500 } else { 200 }));
    for number in 1..=100 {
        setline.api.publish(number).await;
    }
    hook.receiver.wait_for(10).await;
    setline.dispatchers[0].restart().await;

    hook.messages("delivered", 100).await;
    assert_eq!(hook.numbers(102).await, [vec![1, 2, 3, 3], all(3..=100)].concat());
    assert!(shortest_span(&hook.receiver.requests(), 1) >= Duration::from_millis(10), "two were in flight");
}

#[tokio::test]
async fn a_dead_message_lets_the_rest_go() {
    let (setline, hook) = start(json!({"ordered": true, "retry": {"delays": [0.2]}})).await;
    hook.receiver.script(|request| Answer::status(if number(request) == 2 { 500 } else { 200 }));
    publish(&setline.api, 1..=4).await;

    assert_eq!(hook.numbers(5).await, [1, 2, 2, 3, 4]);
    hook.messages("dead", 1).await;
}

#[tokio::test]
async fn batches_keep_their_order_across_replicas() {
    let setline = Setline::builder().ingests(2).start().await;
    let hook = Hook::new(&setline.api, json!({"ordered": true})).await;
    for batch in 0..6 {
        // Each replica finds its cached routes outdated.
        hook.change(json!({"description": batch.to_string()})).await;
        publish(&setline.replica(batch as usize % 2), batch * 25 + 1..=batch * 25 + 25).await;
    }
    assert_eq!(hook.numbers(150).await, all(1..=150));
}

#[tokio::test]
async fn an_amqp_stream_keeps_its_order_while_the_replicas_restart() {
    let mut setline = Setline::builder().ingests(2).start().await;
    let (hook, amqp) = (Hook::new(&setline.api, json!({"ordered": true})).await, setline.amqp().await);
    for (replica, numbers) in [(0, 1..=75), (1, 76..=150)] {
        let stream = async {
            for number in numbers {
                amqp.publish("shop.order.paid", json!({"user": "acme", "payload": number})).await;
            }
        };
        tokio::join!(stream, setline.ingests[replica].restart());
    }
    hook.messages("delivered", 150).await;
    assert_eq!(hook.numbers(150).await, all(1..=150));
}

#[tokio::test]
async fn what_a_pause_missed_is_caught_up_before_anything_newer() {
    let (setline, hook) = start(json!({"ordered": true})).await;
    hook.receiver.answer(Answer::ok().hang());
    publish(&setline.api, 1..=10).await;
    hook.receiver.first().await;
    hook.act("pause", json!({})).await;
    hook.receiver.release();
    publish(&setline.api, 11..=40).await;
    let_dispatchers_look(&setline.api).await;
    assert_eq!(hook.count(), 1);

    hook.act("resume", json!({"catchUp": true})).await;
    publish(&setline.api, 41..=50).await;
    hook.messages("delivered", 50).await;
    assert_eq!(hook.numbers(50).await, all(1..=50));
}
