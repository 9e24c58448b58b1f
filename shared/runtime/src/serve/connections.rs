//! Accepts connections and speaks HTTP on them.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::http::header::CONNECTION;
use axum::http::{HeaderValue, Request, Response};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use nix::sys::resource::{Resource, getrlimit};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::clients::{Clients, Limits, Place};
use crate::task::note_failure;

const MAX_CONNECTIONS: u64 = 4_096;
const MAX_HEAD_BYTES: usize = 32 << 10;
const MAX_UNREAD_BYTES: usize = 128 << 20;
/// Above the minute for which load balancers commonly keep an idle connection, and above the time
/// that any request may take.
const PATIENCE: Duration = Duration::from_secs(75);
const LINGER: Duration = Duration::from_secs(5);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(35);

/// Serves until `stop`, then lets the requests under way finish.
pub async fn serve(listener: TcpListener, routes: Router, stop: &CancellationToken) {
    // The other half is for the database, the broker and the receivers.
    let files = getrlimit(Resource::RLIMIT_NOFILE).map_or(1_024, |(soft, _)| soft) / 2;
    let connections = files.min(MAX_CONNECTIONS) as usize;
    serve_within(Limits { connections, unread_bytes: MAX_UNREAD_BYTES, patience: PATIENCE }, listener, routes, stop)
        .await;
}

async fn serve_within(limits: Limits, listener: TcpListener, routes: Router, stop: &CancellationToken) {
    let (routes, clients, talking) = (routes.with_state(()), Clients::new(limits), TaskTracker::new());
    for number in 0.. {
        match stop.run_until_cancelled(listener.accept()).await {
            Some(Ok((mut socket, _))) => {
                let (place, routes, stop) = (clients.admit(number).await, routes.clone(), stop.child_token());
                let is_talking = talking.token();
                tokio::spawn(async move {
                    let attend = async {
                        talk(&mut socket, &place, routes, &stop).await;
                        drop(is_talking);
                        linger(&mut socket).await;
                    };
                    tokio::select! {
                        () = attend => {}
                        () = place.lost() => {}
                    }
                });
            }
            Some(Err(error)) => {
                note_failure("accept", error);
                sleep(Duration::from_millis(200)).await;
            }
            None => break,
        }
    }
    drop(listener);
    talking.close();
    if timeout(DRAIN_TIMEOUT, talking.wait()).await.is_err() {
        tracing::warn!("stopped with requests unanswered");
    }
}

async fn talk(socket: &mut TcpStream, place: &Place, routes: Router, stop: &CancellationToken) {
    let _ = socket.set_nodelay(true);
    let routes = TowerToHyperService::new(routes);
    let answer = service_fn(|request: Request<Incoming>| {
        place.note_activity();
        let has_large_body = request.body().size_hint().upper().is_none_or(|bytes| bytes > 8 << 10);
        let response = routes.call(request);
        async move {
            let Ok(response) = response.await;
            place.note_activity();
            let (mut head, body) = response.into_parts();
            if has_large_body && head.status.as_u16() >= 400 {
                // hyper closes after a body that was left unread, but does not tell the client.
                head.headers.insert(CONNECTION, HeaderValue::from_static("close"));
            }
            place.track(body).await.map(|body| Response::from_parts(head, body))
        }
    });
    let mut http = http1::Builder::new();
    http.header_read_timeout(None).max_header_size(MAX_HEAD_BYTES).max_buf_size(2 * MAX_HEAD_BYTES);
    let mut connection = pin!(http.serve_connection(TokioIo::new(socket), answer));
    if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

/// Many clients read no refusal until they have sent their whole body, and closing would reset them.
async fn linger(socket: &mut TcpStream) {
    let _ = socket.shutdown().await;
    let _ = timeout(LINGER, tokio::io::copy(socket, &mut tokio::io::sink())).await;
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use axum::routing::get;
    use tokio::io::AsyncReadExt;

    use super::*;

    /// More than the sockets' buffers take.
    const LARGE: usize = 64 << 20;
    const ROOMY: Limits = Limits { connections: 100, unread_bytes: 10 * LARGE, patience: Duration::from_secs(600) };

    async fn start(limits: Limits) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let routes = Router::new().route("/small", get("!")).route("/large", get(async || vec![0_u8; LARGE]));
        tokio::spawn(async move { serve_within(limits, listener, routes, &CancellationToken::new()).await });
        address
    }

    /// Asks, and reads no more than the first byte of the answer.
    async fn ask(address: SocketAddr, path: &str, connection: &str) -> TcpStream {
        let mut socket = TcpStream::connect(address).await.unwrap();
        socket.write_all(format!("GET {path} HTTP/1.1\r\nconnection: {connection}\r\n\r\n").as_bytes()).await.unwrap();
        assert_eq!(socket.read_u8().await.unwrap(), b'H');
        socket
    }

    async fn bytes_until_closed(socket: &mut TcpStream) -> usize {
        let mut rest = Vec::new();
        let _ = timeout(Duration::from_secs(60), socket.read_to_end(&mut rest)).await.expect("it stayed open");
        rest.len()
    }

    #[tokio::test]
    async fn a_client_that_is_idle_or_trickles_or_never_reads_is_closed() {
        let address = start(Limits { patience: Duration::from_millis(500), ..ROOMY }).await;
        let mut not_reading = ask(address, "/large", "keep-alive").await;
        let mut idle = ask(address, "/small", "keep-alive").await;
        let mut trickling = TcpStream::connect(address).await.unwrap();
        trickling.write_all(b"GET /").await.unwrap();
        let trickle = async {
            while trickling.write_all(b"a").await.is_ok() {
                sleep(Duration::from_millis(20)).await;
            }
        };
        timeout(Duration::from_secs(60), trickle).await.expect("it stayed open");
        assert!(bytes_until_closed(&mut idle).await > 0);
        assert!(bytes_until_closed(&mut not_reading).await < LARGE);
    }

    #[tokio::test]
    async fn the_quietest_connection_makes_room() {
        let address = start(Limits { connections: 2, ..ROOMY }).await;
        let mut oldest = ask(address, "/small", "keep-alive").await;
        let mut newer = ask(address, "/large", "close").await;
        ask(address, "/small", "close").await;
        assert!(bytes_until_closed(&mut oldest).await > 0);
        assert!(bytes_until_closed(&mut newer).await > LARGE);
    }

    #[tokio::test]
    async fn the_oldest_unread_answer_makes_room() {
        let address = start(Limits { unread_bytes: 2 * LARGE, ..ROOMY }).await;
        let mut oldest = ask(address, "/large", "close").await;
        let mut newer = ask(address, "/large", "close").await;
        for _ in 0..2 {
            assert!(bytes_until_closed(&mut ask(address, "/large", "close").await).await > LARGE);
        }
        assert!(bytes_until_closed(&mut oldest).await < LARGE);
        assert!(bytes_until_closed(&mut newer).await > LARGE);
    }
}
