//! PostgreSQL dies.

use std::time::{Duration, Instant};

use serde_json::json;
use setline_local::{Postgres, Scratch};
use setline_tests::{Database, EVENT_TYPE, Setline, USER, eventually};

use crate::rig::{FORM, Trial, report};

/// Less than any time-out that a request could be waiting for.
const AT_ONCE: Duration = Duration::from_secs(3);

#[tokio::test]
async fn postgresql_is_killed() {
    let (_machine, scratch) = (FORM.share_machine().await, Scratch::new().unwrap());
    let mut postgres = Postgres::start(scratch.path().join("postgres")).await.unwrap();
    let builder = Setline::builder().database(Database::create_on(&postgres).await);
    let mut trial = Trial::start("SIGKILL of PostgreSQL", builder).await;
    for _ in FORM.rounds() {
        trial.linger().await;
        postgres.kill().await.unwrap();
        let first = time_refusal(&trial.setline).await;
        for node in trial.setline.nodes() {
            eventually("/readyz to fail", async || (!node.is_ready().await).then_some(())).await;
        }
        let later = time_refusal(&trial.setline).await;
        report("PostgreSQL away", &format!("the first 503 took {first:.0?}, a later one {later:.0?}"));

        postgres.restart().await.unwrap();
        trial.recover(Instant::now()).await;
    }
    trial.finish().await;
}

async fn time_refusal(setline: &Setline) -> Duration {
    let asked = Instant::now();
    let reply = setline.api.post(&format!("{USER}/events"), json!({"eventType": EVENT_TYPE})).await;
    reply.problem(503, "database");
    assert!(reply.headers.contains_key("retry-after"));
    assert!(asked.elapsed() < AT_ONCE);
    asked.elapsed()
}
