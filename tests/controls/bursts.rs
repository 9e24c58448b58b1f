//! A burst of work after a quiet time.

use crate::prelude::*;

#[tokio::test]
async fn recording_a_burst_does_not_read_the_whole_outbox_for_each_batch() {
    let (mut setline, hook) = start(json!({"maxConcurrency": 4})).await;
    publish(&setline.api, 1..=200).await;
    hook.numbers(200).await;
    hook.messages("delivered", 200).await;
    // The planner now takes the outbox to be empty, and the next message has it plan accordingly.
    setline.database.sql("vacuum analyze outbox").await;
    publish(&setline.api, 201..=201).await;
    hook.messages("delivered", 201).await;

    publish(&setline.api, 202..=600).await;
    hook.numbers(600).await;
    // Its sessions report their counts as they end.
    setline.dispatchers[0].stop().await;
    let counts = "select i.idx_tup_read from pg_stat_user_indexes i join pg_stat_user_tables t using (relid)
                  where indexrelname = 'outbox_pkey' and n_tup_del = 600";
    let read = eventually("the counts", async || setline.database.sql(counts).await.parse::<u32>().ok()).await;
    assert!(read < 6_000, "{read} index entries were read for 600 messages");
}

#[tokio::test]
async fn more_channels_than_the_budget_has_room_for_all_get_their_turn() {
    let setline = Setline::builder().env("SETLINE_MAX_IN_FLIGHT", 16).start().await;
    let receiver = Receiver::start().await;
    for _ in 0..100 {
        setline.api.channel(&receiver.url(), json!({})).await;
    }
    publish(&setline.api, 1..=3).await;
    let mut ids: Vec<_> = receiver.wait_for(300).await.iter().map(|it| it.header("webhook-id").to_owned()).collect();
    ids.sort_unstable();
    ids.dedup();
    assert_eq!(ids.len(), 300);
}
