//! The steps of docs/maintenance.md.

use std::collections::BTreeSet;

use serde_json::json;
use setline_local::{Postgres, Scratch};
use setline_tests::*;

use crate::support::programs::{command, run};

#[tokio::test]
async fn a_dump_and_the_master_key_finish_the_pending_messages_with_an_empty_broker() {
    let scratch = Scratch::new().unwrap();
    let postgres = Postgres::start(scratch.path().join("postgres")).await.unwrap();
    let mut old = Setline::builder().database(Database::create_on(&postgres).await).start().await;
    let receiver = Receiver::start().await;
    let (_, channel) =
        old.api.channel(&receiver.url(), json!({"maxConcurrency": 2, "timeout": 30, "retry": {"delays": [5]}})).await;

    // At the dump one message is delivered, one waits for its retry, two are in flight and six are queued.
    receiver.script(|request| match request.number {
        1 => Answer::ok(),
        2 => Answer::status(500),
        _ => Answer::ok().hang(),
    });
    for number in 1..=2 {
        old.api.publish(number).await;
        old.api.attempts(receiver.wait_for(number).await[number - 1].message_id(), 1).await;
    }
    for number in 3..=10 {
        old.api.publish(number).await;
    }
    receiver.wait_for(4).await;
    let dump = scratch.path().join("setline.dump").display().to_string();
    run(command(&postgres.program("pg_dump"), &["--format=custom", "--file", &dump, &old.database.url])).await.ok();
    for node in old.nodes() {
        node.kill().await;
    }

    let before = receiver.requests().len();
    receiver.answer(Answer::ok());
    let database = Database::create_on(&postgres).await;
    let restore = ["--no-owner", "--no-privileges", "--single-transaction", "--dbname", &database.url, &dump];
    run(command(&postgres.program("pg_restore"), &restore)).await.ok();
    let keys = ["SETLINE_MASTER_KEY", "SETLINE_OWNER_KEY"];
    let builder = keys.into_iter().fold(Setline::builder(), |builder, key| builder.env(key, &old.settings[key]));
    let new = builder.database(database).unseeded().start().await;

    new.api.messages_in("delivered", 10).await;
    let after = &receiver.requests()[before..];
    let sent: BTreeSet<u64> = after.iter().map(|request| request.json()["data"].as_u64().unwrap()).collect();
    assert_eq!((after.len(), sent), (9, (2..=10).collect()));
    verify_signatures(text(&channel["secret"]), "Setline", after).await;
    new.api.publish(11).await;
    new.api.messages_in("delivered", 11).await;
}
