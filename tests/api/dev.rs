//! `setline dev`, with servers of its own.

use std::fs;
use std::path::Path;

use setline_local::{Scratch, Signal, free_port};

use crate::prelude::*;

fn spawn_dev(dir: &Path) -> Node {
    let port = free_port().unwrap();
    let number = port.to_string();
    Node::spawn_on(port, &["dev", "--dir", dir.to_str().unwrap(), "--port", &number], Settings::new())
}

/// Waits until `dev` has printed its curl line, and returns the API that its `env` file describes.
async fn ready(dev: &mut Node, dir: &Path) -> Api {
    dev.wait_until_ready().await;
    eventually("a curl line", async || dev.log().contains("curl ").then_some(())).await;
    let file = fs::read_to_string(dir.join("env")).unwrap();
    let value = |name: &str| {
        file.lines().find_map(|line| Some(line.split_once(name)?.1.trim_matches(['=', '"', '\'']))).unwrap()
    };
    assert_eq!(value("SETLINE_URL"), dev.url());
    assert!(dev.log().contains(value("SETLINE_API_KEY")));
    Api::new(value("SETLINE_URL"), value("SETLINE_API_KEY"))
}

/// How many servers run under `dir`. Each holds a lock in its folder for as long as it lives.
fn running_servers(dir: &Path) -> usize {
    let locks =
        fs::read_dir(dir).unwrap().filter_map(|entry| fs::File::open(entry.unwrap().path().join("running.lock")).ok());
    locks.filter(|lock| lock.try_lock().is_err()).count()
}

#[tokio::test]
async fn dev_shows_a_delivery_stops_its_servers_and_keeps_its_data() {
    let scratch = Scratch::new().unwrap();
    let dir = scratch.path().join("dev");
    let mut first = spawn_dev(&dir);
    let api = ready(&mut first, &dir).await;
    eventually("a verified sample", async || first.log().to_lowercase().contains("verified").then_some(())).await;
    let receiver = Receiver::start().await;
    api.seed().await;
    api.channel(&receiver.url(), json!({})).await;

    let mut rival = spawn_dev(&dir);
    assert!(!rival.wait_for_exit().await.success());
    assert!(rival.log().contains("in use"));
    assert_eq!(running_servers(&dir), 2);

    first.signal(Signal::SIGINT);
    assert!(first.wait_for_exit().await.success());
    eventually("the servers to be gone", async || (running_servers(&dir) == 0).then_some(())).await;

    let mut second = spawn_dev(&dir);
    ready(&mut second, &dir).await.publish(1).await;
    assert_eq!(receiver.first().await.json()["data"], 1);

    second.kill().await;
    eventually("the servers to follow it", async || (running_servers(&dir) == 0).then_some(())).await;
}
