//! Slow, idle and blunt clients, and what the others see meanwhile.

use std::process::Command;

use futures_util::future::join_all;
use setline_local::{Process, free_port};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::timeout;

use crate::prelude::*;

/// Sends a request's head with no key but the one in `headers`.
async fn begin(setline: &Setline, request: &str, headers: &str) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4_096).unwrap();
    let mut socket = socket.connect(setline.ingests[0].settings["SETLINE_LISTEN"].parse().unwrap()).await.unwrap();
    socket.write_all(format!("{request} HTTP/1.1\r\nhost: test\r\n{headers}\r\n\r\n").as_bytes()).await.unwrap();
    socket
}

fn owner(setline: &Setline) -> String {
    format!("x-api-key: {}", setline.settings["SETLINE_OWNER_KEY"])
}

async fn status(socket: &mut TcpStream) -> u16 {
    let mut start = [0; 12];
    timeout(PATIENCE, socket.read_exact(&mut start)).await.expect("no answer").unwrap();
    str::from_utf8(&start[9..]).unwrap().parse().unwrap()
}

/// Starts uploads that never end until large requests with this key are turned away.
async fn stall_uploads(setline: &Setline, key: &str) -> Vec<TcpStream> {
    let (path, mut stalled) = (format!("{USER}/events"), Vec::new());
    for bytes in [8 * MIB, 8 * MIB, MIB, 64 * KIB] {
        for _ in 0..9 {
            let headers = format!("x-api-key: {key}\r\ncontent-length: {}", bytes + 1);
            let mut socket = begin(setline, &format!("POST {path}"), &headers).await;
            socket.write_all(&vec![b' '; bytes]).await.unwrap();
            stalled.push(socket);
        }
    }
    let refusal = eventually("the budget to fill", async || {
        Some(setline.api.with_key(key).post(&path, " ".repeat(12 * MIB)).await).filter(|reply| reply.status == 503)
    });
    assert!(refusal.await.headers.contains_key("retry-after"));
    stalled
}

#[tokio::test]
async fn stalled_uploads_crowd_out_neither_small_events_nor_a_services_own() {
    let setline = ingest_only().await;
    let link = setline.api.act(&format!("{USER}/portal_links")).await.expect(201);
    let _of_a_customer = stall_uploads(&setline, text(&link["key"])).await;
    setline.api.publish(json!("x".repeat(MIB))).await;

    let of_the_service = stall_uploads(&setline, &setline.settings["SETLINE_OWNER_KEY"]).await;
    setline.api.publish(json!("x".repeat(30 * KIB))).await;
    assert_modest_memory(&setline);

    drop(of_the_service);
    let large = json!({"eventType": EVENT_TYPE, "payload": "x".repeat(MIB)});
    let accepted = async || (setline.api.post(&format!("{USER}/events"), &large).await.status == 202).then_some(());
    eventually("the budget to be free", accepted).await;
}

#[tokio::test]
async fn many_large_requests_at_once_are_taken_or_told_to_wait() {
    let setline = ingest_only().await;
    let (path, body) = (format!("{USER}/events"), json!({"eventType": EVENT_TYPE}).to_string() + &" ".repeat(8 * MIB));
    let replies = join_all((0..40).map(|_| setline.api.post(&path, &body))).await;
    let accepted = replies.iter().filter(|reply| reply.status == 202).count();
    assert!(accepted > 0 && replies.iter().all(|reply| matches!(reply.status, 202 | 503)), "{replies:?}");
    assert_eq!(setline.api.list(&path).await.len(), accepted);
    assert_modest_memory(&setline);
}

#[tokio::test]
async fn answers_that_are_never_read_do_not_pile_up() {
    let setline = ingest_only().await;
    for _ in 0..4 {
        setline.api.publish(json!("x".repeat(2 * MIB - 2))).await;
    }
    let mut not_reading = Vec::new();
    for _ in 0..17 {
        let mut socket = begin(&setline, &format!("GET {USER}/events"), &owner(&setline)).await;
        assert_eq!(status(&mut socket).await, 200);
        not_reading.push(socket);
    }
    let mut oldest = Vec::new();
    let _ = timeout(PATIENCE, not_reading[0].read_to_end(&mut oldest)).await.expect("it stayed open");
    assert!(oldest.len() < 8 * MIB);
    assert_modest_memory(&setline);
}

#[tokio::test]
async fn a_client_that_reads_only_after_sending_everything_gets_its_refusal() {
    let setline = ingest_only().await;
    let (length, events) = (format!("content-length: {}", 8 * MIB), format!("POST {USER}/events"));
    for (request, headers, expected) in [
        (events.as_str(), format!("x-api-key: wrong\r\n{length}"), 401),
        ("POST /v1/services/nothing/users", format!("{}\r\n{length}", owner(&setline)), 404),
        (&events, format!("{}\r\ncontent-length: {}", owner(&setline), 1_u64 << 62), 413),
        (&events, format!("cookie: {}", "x".repeat(32 * KIB)), 431),
        (&events, ["a: b"; 101].join("\r\n"), 431),
    ] {
        let mut socket = begin(&setline, request, &headers).await;
        socket.write_all(&vec![b' '; 8 * MIB]).await.unwrap();
        assert_eq!(status(&mut socket).await, expected);
    }
    let mut with_long_head = begin(&setline, "GET /healthz", &format!("cookie: {}", "x".repeat(31 * KIB))).await;
    assert_eq!(status(&mut with_long_head).await, 200);
}

#[tokio::test]
async fn a_body_of_unknown_length_has_the_same_limit() {
    let setline = Setline::builder().dispatchers(0).env("SETLINE_MAX_REQUEST_BYTES", 1_000).start().await;
    for (bytes, expected) in [(1_000, 202), (1_001, 413), (60_000, 413)] {
        let headers = owner(&setline) + "\r\ntransfer-encoding: chunked";
        let mut socket = begin(&setline, &format!("POST {USER}/events"), &headers).await;
        let body = format!("{:bytes$}", json!({"eventType": EVENT_TYPE}).to_string());
        let chunks: String = body.chars().map(|letter| format!("1\r\n{letter}\r\n")).collect();
        socket.write_all((chunks + "0\r\n\r\n").as_bytes()).await.unwrap();
        assert_eq!(status(&mut socket).await, expected);
    }
}

#[tokio::test]
async fn idle_connections_cannot_use_up_the_open_files() {
    let (setline, port) = (ingest_only().await, free_port().unwrap());
    let ingest = setline_command(&["ingest"], &setline.settings);
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -n 100 && exec "$0" ingest >/dev/null 2>&1"#]).arg(ingest.get_program());
    limited.env_clear().envs(&setline.settings).env("SETLINE_LISTEN", port.address().to_string());
    let _process = Process::spawn(&mut limited).unwrap();
    eventually("ingest to listen", async || port.is_open().then_some(())).await;

    let mut idle = Vec::new();
    for _ in 0..120 {
        idle.push(TcpStream::connect(port.address()).await.unwrap());
    }
    Api::new(&format!("http://{}", port.address()), &setline.settings["SETLINE_OWNER_KEY"]).publish(1).await;
}
