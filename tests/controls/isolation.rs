//! One channel's trouble does not hold up another.

use crate::prelude::*;

#[tokio::test]
async fn a_sound_channel_is_served_while_the_others_hang_on_their_backlogs() {
    let setline = Setline::builder().env("SETLINE_MAX_IN_FLIGHT", 64).start().await;
    let (api, hanging) = (&setline.api, Receiver::answering(Answer::ok().hang()).await);
    for _ in 0..20 {
        api.channel(&hanging.url(), json!({"timeout": 30, "maxConcurrency": 100})).await;
    }
    for _ in 0..5 {
        publish(api, 1..=1_000).await;
    }
    hanging.wait_for(20).await;

    let other = new_user(api, "other").await;
    let sound = Hook::of(api, &other, json!({})).await;
    for number in 1..=50 {
        api.publish_as(&other, EVENT_TYPE, number).await;
    }
    sound.messages("delivered", 50).await;

    // So they did not wait for a time-out, and the 100,000 others stayed in the database.
    assert_eq!(setline.database.sql("select count(*) from attempts where error is not null").await, "0");
    assert!(setline.dispatchers[0].gauge("setline_in_flight").await <= 64);
}
