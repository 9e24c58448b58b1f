//! A webhook receiver that records each request and answers as a script says.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::tls::Authority;
use crate::wait::PATIENCE;

#[derive(Clone, Debug)]
pub struct Received {
    /// 1 for the receiver's first request.
    pub number: usize,
    pub at: Instant,
    pub method: Method,
    /// With the query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Received {
    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).unwrap_or_else(|| panic!("no {name} in {:?}", self.headers)).to_str().unwrap()
    }

    #[track_caller]
    pub fn message_id(&self) -> &str {
        self.header("webhook-id")
    }

    #[track_caller]
    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Answer {
    status: u16,
    headers: Vec<(String, String)>,
    body: Bytes,
    delay: Duration,
    hangs: bool,
}

impl Answer {
    pub fn status(status: u16) -> Self {
        Self { status, ..Self::default() }
    }

    pub fn ok() -> Self {
        Self::status(200)
    }

    pub fn body(self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }

    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Holds the answer back until [`Receiver::release`], if that ever comes.
    pub fn hang(self) -> Self {
        Self { hangs: true, ..self }
    }
}

type Script = Box<dyn FnMut(&Received) -> Answer + Send>;

struct State {
    script: Mutex<Script>,
    requests: watch::Sender<Vec<Received>>,
    connections: AtomicUsize,
    released: CancellationToken,
}

/// Answers 200 until told otherwise. Dropping it closes its port and connections.
pub struct Receiver {
    address: SocketAddr,
    origin: String,
    state: Arc<State>,
    _server: AbortOnDropHandle<()>,
}

impl Receiver {
    pub async fn start() -> Self {
        Self::start_on(Ipv4Addr::LOCALHOST.into()).await
    }

    pub async fn answering(answer: Answer) -> Self {
        let receiver = Self::start().await;
        receiver.answer(answer);
        receiver
    }

    /// Listens on another loopback address.
    pub async fn start_on(ip: IpAddr) -> Self {
        Self::listen(ip, None).await
    }

    /// Serves HTTPS on 127.0.0.1, with a certificate and a URL for `host`.
    pub async fn start_tls(authority: &Authority, host: &str) -> Self {
        let receiver = Self::listen(Ipv4Addr::LOCALHOST.into(), Some(authority.acceptor(host))).await;
        Self { origin: format!("https://{host}:{}", receiver.address.port()), ..receiver }
    }

    async fn listen(ip: IpAddr, tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind((ip, 0)).await.unwrap();
        let address = listener.local_addr().unwrap();
        let state = Arc::new(State {
            script: Mutex::new(Box::new(|_| Answer::ok())),
            requests: watch::Sender::default(),
            connections: AtomicUsize::new(0),
            released: CancellationToken::new(),
        });
        let server = AbortOnDropHandle::new(tokio::spawn(accept(listener, tls, state.clone())));
        Self { address, origin: format!("http://{address}"), state, _server: server }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Ends in `/hook`. Every other path works too.
    pub fn url(&self) -> String {
        format!("{}/hook", self.origin)
    }

    pub fn answer(&self, answer: Answer) {
        self.script(move |_| answer.clone());
    }

    pub fn script(&self, script: impl FnMut(&Received) -> Answer + Send + 'static) {
        *self.state.script.lock().unwrap() = Box::new(script);
    }

    /// Lets hanging answers go, now and from now on.
    pub fn release(&self) {
        self.state.released.cancel();
    }

    pub fn connections(&self) -> usize {
        self.state.connections.load(Ordering::Relaxed)
    }

    pub fn requests(&self) -> Vec<Received> {
        self.state.requests.borrow().clone()
    }

    /// Waits for `count` requests or more, and returns all so far.
    pub async fn wait_for(&self, count: usize) -> Vec<Received> {
        self.wait_until(&format!("{count} requests"), |requests| requests.len() >= count).await
    }

    pub async fn first(&self) -> Received {
        self.wait_for(1).await.swap_remove(0)
    }

    pub async fn wait_until(&self, what: &str, mut enough: impl FnMut(&[Received]) -> bool) -> Vec<Received> {
        let mut changes = self.state.requests.subscribe();
        let in_time = tokio::time::timeout(PATIENCE, changes.wait_for(|requests| enough(requests))).await.is_ok();
        let requests = self.requests();
        assert!(in_time, "gave up waiting for {what}; {} arrived", requests.len());
        requests
    }
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, state: Arc<State>) {
    let mut connections = JoinSet::new();
    loop {
        let (stream, _) = listener.accept().await.unwrap();
        state.connections.fetch_add(1, Ordering::Relaxed);
        while connections.try_join_next().is_some() {}
        let (tls, state) = (tls.clone(), state.clone());
        connections.spawn(async move {
            match tls {
                Some(tls) => serve(tls.accept(stream).await.ok()?, &state).await,
                None => serve(stream, &state).await,
            }
        });
    }
}

/// `None` when the sender breaks off, which senders under test do.
async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, state: &State) -> Option<()> {
    let service = service_fn(|request| respond(request, state));
    http1::Builder::new().serve_connection(TokioIo::new(stream), service).await.ok()
}

async fn respond(request: Request<Incoming>, state: &State) -> hyper::Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let answer = {
        let mut script = state.script.lock().unwrap();
        let number = state.requests.borrow().len() + 1;
        let (method, path, headers) = (head.method, head.uri.to_string(), head.headers);
        let received = Received { number, at: Instant::now(), method, path, headers, body };
        let answer = script(&received);
        state.requests.send_modify(|requests| requests.push(received));
        answer
    };

    if answer.hangs {
        state.released.cancelled().await;
    }
    if !answer.delay.is_zero() {
        tokio::time::sleep(answer.delay).await;
    }
    let mut response = Response::builder().status(answer.status);
    for (name, value) in answer.headers {
        response = response.header(name, value);
    }
    Ok(response.body(Full::new(answer.body)).unwrap())
}
