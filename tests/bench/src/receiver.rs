//! The webhook receiver. A channel's URL ends in its number, and a body's mark names its event.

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
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpSocket},
};
use tokio_rustls::TlsAcceptor;

use crate::{
    payload::Mark,
    tally::{Audience, Tally},
    workload::Manner,
};

type Tallies = Arc<Mutex<Vec<Arc<Tally>>>>;

pub struct Receiver {
    pub http_origin: String,
    pub https_origin: String,
    address: IpAddr,
    tallies: Tallies,
}

impl Receiver {
    pub fn start(address: IpAddr, tls: TlsAcceptor) -> Result<Self> {
        let tallies = Tallies::default();
        let (plain, secure) = (Port::reserve(address, &tallies)?, Port::reserve(address, &tallies)?);
        let (http_origin, https_origin) = (plain.origin("http"), secure.origin("https"));
        plain.open(None)?;
        secure.open(Some(tls))?;
        Ok(Self { http_origin, https_origin, address, tallies })
    }

    /// A further port, which refuses connections until it is opened.
    pub fn closed_port(&self) -> Result<Port> {
        Port::reserve(self.address, &self.tallies)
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
    address: SocketAddr,
    tallies: Tallies,
}

impl Port {
    fn reserve(address: IpAddr, tallies: &Tallies) -> Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_nodelay(true)?;
        socket.bind((address, 0).into()).with_context(|| format!("the receiver cannot listen on {address}"))?;
        Ok(Self { address: socket.local_addr()?, socket, tallies: tallies.clone() })
    }

    pub fn origin(&self, scheme: &str) -> String {
        format!("{scheme}://{}", self.address)
    }

    pub fn open(self, tls: Option<TlsAcceptor>) -> Result<()> {
        tokio::spawn(accept(self.socket.listen(8192)?, tls, self.tallies));
        Ok(())
    }
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, tallies: Tallies) {
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                eprintln!("warning: the receiver cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let (tls, tallies) = (tls.clone(), tallies.clone());
        tokio::spawn(async move {
            match tls {
                None => serve(stream, &tallies).await,
                Some(tls) => {
                    if let Ok(stream) = tls.accept(stream).await {
                        serve(stream, &tallies).await;
                    }
                }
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
    let mark = Mark::find(&request.into_body().collect().await?.to_bytes());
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
    Ok(Response::default())
}
