//! The receiver. A channel's URL or address holds its number, and a body's mark names its event.

use std::{
    net::{IpAddr, SocketAddr},
    ops::Deref,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Empty};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{
    io::{self, AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpSocket, TcpStream},
};
use tokio_rustls::TlsAcceptor;

use crate::{
    payload::Mark,
    tally::{Audience, Tally},
    workload::{Manner, Sink},
};

type Tallies = Arc<Mutex<Vec<Arc<Tally>>>>;

pub const SLACK_HOST: &str = "hooks.slack.com";

pub struct Receiver {
    plain: SocketAddr,
    pub secure: SocketAddr,
    pub mail: SocketAddr,
    tallies: Tallies,
}

#[derive(Clone)]
pub enum Protocol {
    Http,
    Https(TlsAcceptor),
    Smtp,
}

impl Receiver {
    pub fn start(address: IpAddr, tls: TlsAcceptor) -> Result<Self> {
        let tallies = Tallies::default();
        let open = |protocol| Port::reserve(address, &tallies)?.open(protocol);
        Ok(Self {
            plain: open(Protocol::Http)?,
            secure: open(Protocol::Https(tls))?,
            mail: open(Protocol::Smtp)?,
            tallies,
        })
    }

    pub fn destination(&self, sink: Sink, channel: u32) -> String {
        match sink {
            Sink::Http => format!("http://{}/{channel}", self.plain),
            Sink::Https => format!("https://{}/{channel}", self.secure),
            Sink::Slack => format!("https://{SLACK_HOST}/{channel}"),
            Sink::Mail => format!("{channel}@example.test"),
        }
    }

    /// A further port, which refuses connections until it is opened.
    pub fn closed_port(&self) -> Result<Port> {
        Port::reserve(self.plain.ip(), &self.tallies)
    }

    /// Starts a tally, which counts arrivals until it is dropped.
    pub fn expect(&self, audience: Audience) -> OpenTally {
        let tally = Arc::new(Tally::new(audience));
        self.tallies.lock().push(tally.clone());
        OpenTally { tally, among: self.tallies.clone() }
    }
}

pub struct OpenTally {
    tally: Arc<Tally>,
    among: Tallies,
}

impl Deref for OpenTally {
    type Target = Tally;

    fn deref(&self) -> &Tally {
        &self.tally
    }
}

impl Drop for OpenTally {
    fn drop(&mut self) {
        self.among.lock().retain(|other| other.id != self.tally.id);
        self.tally.closed.cancel();
    }
}

pub struct Port {
    socket: TcpSocket,
    pub address: SocketAddr,
    tallies: Tallies,
}

impl Port {
    fn reserve(address: IpAddr, tallies: &Tallies) -> Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_nodelay(true)?;
        socket.bind((address, 0).into()).with_context(|| format!("the receiver cannot listen on {address}"))?;
        Ok(Self { address: socket.local_addr()?, socket, tallies: tallies.clone() })
    }

    pub fn open(self, protocol: Protocol) -> Result<SocketAddr> {
        tokio::spawn(accept(self.socket.listen(8192)?, protocol, self.tallies));
        Ok(self.address)
    }
}

async fn accept(listener: TcpListener, protocol: Protocol, tallies: Tallies) {
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                eprintln!("warning: the receiver cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let (protocol, tallies) = (protocol.clone(), tallies.clone());
        tokio::spawn(async move {
            match protocol {
                Protocol::Http => serve(stream, &tallies).await,
                Protocol::Https(tls) => {
                    if let Ok(stream) = tls.accept(stream).await {
                        serve(stream, &tallies).await;
                    }
                }
                Protocol::Smtp => drop(take_mail(stream, &tallies).await),
            }
        });
    }
}

/// A connection that breaks is the sender's to retry; if it does not, the message shows as missing.
async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, tallies: &Tallies) {
    let service = service_fn(|request| receive(request, tallies));
    let _ = http1::Builder::new().auto_date_header(false).serve_connection(TokioIo::new(stream), service).await;
}

async fn receive(request: Request<Incoming>, tallies: &Tallies) -> hyper::Result<Response<Empty<Bytes>>> {
    let channel: Option<u32> = request.uri().path().trim_start_matches('/').parse().ok();
    note_arrival(channel, &request.into_body().collect().await?.to_bytes(), tallies).await;
    Ok(Response::default())
}

/// As much of SMTP as a sender needs.
async fn take_mail(stream: TcpStream, tallies: &Tallies) -> io::Result<()> {
    let (mut stream, mut reply, mut channel) = (BufReader::new(stream), "220 ready\r\n", None);
    loop {
        stream.write_all(reply.as_bytes()).await?;
        let (is_mail, mut said) = (reply.starts_with("354"), String::new());
        while !said.ends_with(if is_mail { "\r\n.\r\n" } else { "\r\n" }) {
            if stream.read_line(&mut said).await? == 0 {
                return Ok(());
            }
        }
        if is_mail {
            note_arrival(channel, said.as_bytes(), tallies).await;
        } else if let Some(address) = said.strip_prefix("RCPT TO:<") {
            channel = address.split('@').next().and_then(|number| number.parse().ok());
        }
        reply = if said == "DATA\r\n" { "354 go on\r\n" } else { "250 ok\r\n" };
    }
}

async fn note_arrival(channel: Option<u32>, body: &[u8], tallies: &Tallies) {
    let mark = Mark::find(body);
    let tally = mark.and_then(|mark| tallies.lock().iter().find(|tally| tally.id == mark.tally).cloned());
    if let (Some(channel), Some(mark), Some(tally)) = (channel, mark, tally) {
        if tally.audience.hangs(mark.event) {
            tally.closed.cancelled().await;
        } else {
            tally.arrived(mark.event, channel);
        }
        if let Manner::Slow(delay) = tally.audience.manner {
            tokio::time::sleep(delay).await;
        }
    }
}
