//! Queues follow the channels in use.

use crate::prelude::*;

#[tokio::test]
async fn a_channel_gets_its_queue_with_its_first_message_and_loses_it_when_deleted() {
    let (setline, hook) = start(json!({"retry": {"delays": [1, 1, 1, 1]}})).await;
    let amqp = setline.amqp().await;
    assert_eq!(amqp.consumers_of_channel(&hook.id).await, None);

    hook.receiver.answer(Answer::status(500));
    setline.api.publish(1).await;
    hook.receiver.first().await;
    eventually("a queue", async || (amqp.consumers_of_channel(&hook.id).await == Some(1)).then_some(())).await;

    setline.api.delete(&hook.path).await.ok();
    eventually("no queue", async || amqp.consumers_of_channel(&hook.id).await.is_none().then_some(())).await;
}

#[tokio::test]
async fn each_queue_has_one_consumer_after_a_dispatcher_joins() {
    let mut setline = Setline::start().await;
    let (amqp, mut hooks) = (setline.amqp().await, Vec::new());
    for _ in 0..20 {
        hooks.push(Hook::new(&setline.api, json!({})).await);
    }
    setline.api.publish(1).await;
    setline.api.messages_in("delivered", 20).await;

    setline.add_dispatcher().await;
    setline.wait_for_even_shares().await;
    setline.api.publish(2).await;
    setline.api.messages_in("delivered", 40).await;
    for hook in hooks {
        eventually("one consumer", async || (amqp.consumers_of_channel(&hook.id).await == Some(1)).then_some(())).await;
    }
    assert!(setline.dispatchers[1].gauge("setline_queues").await > 0);
}
