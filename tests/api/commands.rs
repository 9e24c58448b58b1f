//! Starting, migrating and stopping.

use setline_local::Signal;

use crate::prelude::*;

#[tokio::test]
async fn a_missing_or_bad_setting_stops_start_up_and_is_named() {
    let (_, good) = Setline::builder().prepare().await;
    assert!(Node::spawn("migrate", &good).wait_for_exit().await.success());
    let mistakes = [
        ("SETLINE_DATABASE_URL", None),
        ("SETLINE_DATABASE_URL", Some("not a url")),
        ("SETLINE_AMQP_URL", None),
        ("SETLINE_AMQP_URL", Some("not a url")),
        ("SETLINE_MASTER_KEY", None),
        ("SETLINE_MASTER_KEY", Some("dG9vIHNob3J0")),
        ("SETLINE_EGRESS_ALLOW", Some("127.0.0.0/99")),
    ];
    for role in ["ingest", "dispatcher"] {
        for (name, value) in mistakes {
            let mut settings = good.clone();
            settings.remove(name);
            settings.extend(value.map(|value| (name.into(), value.into())));
            let mut node = Node::spawn(role, &settings);
            assert!(!node.wait_for_exit().await.success());
            assert!(node.log().contains(name), "{role} with {name}={value:?} does not name it");
            assert!(!node.log().contains("dG9vIHNob3J0"), "{role} printed the master key");
        }
    }
}

#[tokio::test]
async fn migrate_can_run_twice_at_once_and_again() {
    let (database, settings) = Setline::builder().prepare().await;
    for _ in 0..2 {
        for mut migration in [Node::spawn("migrate", &settings), Node::spawn("migrate", &settings)] {
            assert!(migration.wait_for_exit().await.success());
        }
    }
    let app = hooked_on(Setline::builder().database(database), json!({"format": "raw"})).await;
    app.api.publish(1).await;
    assert_eq!(app.delivered_bodies(1).await, ["1"]);
}

#[tokio::test]
async fn the_owner_key_setting_seeds_only_an_empty_database() {
    let mut setline = Setline::builder().dispatchers(0).start().await;
    let latecomer = "another-key-of-quite-sufficient-length-0123";
    setline.ingests[0].settings.insert("SETLINE_OWNER_KEY".into(), latecomer.into());
    setline.ingests[0].restart().await;

    setline.replica(0).get(SERVICE).await.expect(200);
    setline.replica(0).with_key(latecomer).get(SERVICE).await.problem(401, "key");
}

#[tokio::test]
async fn both_services_report_their_health_without_a_key() {
    let mut setline = Setline::start().await;
    for node in setline.nodes() {
        assert_eq!(Reply::to(Api::new(&node.url(), "").anonymous(Method::GET, "/healthz")).await.status, 200);
    }
}

#[tokio::test]
async fn sigterm_lets_requests_finish_and_repeats_none() {
    let mut app = hooked(json!({"timeout": 30})).await;
    app.receiver.answer(Answer::ok().hang());
    for number in 0..20 {
        app.api.publish(number).await;
    }
    app.receiver.first().await;

    let dispatcher = &mut app.setline.dispatchers[0];
    dispatcher.signal(Signal::SIGTERM);
    eventually("the dispatcher to begin stopping", async || (!dispatcher.is_ready().await).then_some(())).await;
    assert!(dispatcher.is_running(), "it left a request unfinished");
    app.receiver.release();
    assert!(dispatcher.wait_for_exit().await.success());
    app.api.messages_in("delivered", app.receiver.requests().len()).await;

    dispatcher.restart().await;
    app.api.messages_in("delivered", 20).await;
    assert_eq!(app.receiver.requests().len(), 20);
}
