//! The address guard. Every URL here points at one of the test's own loopback listeners.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::prelude::*;

const ALLOW: &str = "SETLINE_EGRESS_ALLOW";

async fn try_channel(api: &Api, url: &str) -> Reply {
    api.post(&format!("{USER}/channels"), json!({"url": url, "eventTypes": ["*"]})).await
}

#[tokio::test]
async fn no_spelling_of_loopback_is_accepted_by_default() {
    let builder = Setline::builder().without(ALLOW).env("SETLINE_EGRESS_RESOLVE", "inside.test=127.0.0.1");
    let (setline, receiver) = (builder.start().await, Receiver::start().await);
    let numeric = ["127.0.0.1", "127.1", "2130706433", "0x7f.0.0.1", "0177.0.0.1", "127.0.0.1.", "[::ffff:127.0.0.1]"];
    for host in numeric.into_iter().chain(["localhost", "LOCALHOST", "inside.test"]) {
        for scheme in ["https", "http"] {
            let url = format!("{scheme}://{host}:{}/hook", receiver.address().port());
            try_channel(&setline.api, &url).await.problem(422, ALLOW);
        }
    }
    assert_eq!(receiver.connections(), 0);
}

#[tokio::test]
async fn an_opened_range_opens_no_other() {
    // macOS has only one IPv4 loopback address.
    let closed: IpAddr =
        if cfg!(target_os = "macos") { Ipv6Addr::LOCALHOST.into() } else { Ipv4Addr::new(127, 0, 0, 2).into() };
    let app = hooked_on(Setline::builder().env(ALLOW, "127.0.0.1/32"), json!({})).await;
    let refused = Receiver::start_on(closed).await;
    try_channel(&app.api, &refused.url()).await.problem(422, ALLOW);
    app.api.patch(&app.channel, json!({"url": refused.url()})).await.problem(422, ALLOW);

    app.api.publish(1).await;
    app.receiver.first().await;
    assert_eq!(refused.connections(), 0);
}

#[tokio::test]
async fn the_guard_checks_again_when_it_connects() {
    let mut app = hooked(quick_retries(1)).await;
    let dispatcher = &mut app.setline.dispatchers[0];
    dispatcher.settings.remove(ALLOW);
    dispatcher.restart().await;
    app.api.publish(1).await;

    let dead = app.api.messages_in("dead", 1).await;
    let attempts = app.api.attempts(text(&dead[0]["id"]), 1).await;
    assert!(text(&attempts[0]["error"]).contains(ALLOW), "{}", attempts[0]);
    assert_eq!(app.receiver.connections(), 0);
}

#[tokio::test]
async fn a_url_holds_no_credentials_and_no_other_scheme() {
    let (setline, receiver) = (Setline::start().await, Receiver::start().await);
    let refusal = try_channel(&setline.api, &receiver.url().replace("//", "//me:hunter2@")).await;
    refusal.problem(422, "password");
    assert!(!refusal.body.contains("hunter2"));
    try_channel(&setline.api, &receiver.url().replace("http", "ftp")).await.problem(422, "https");
}
