//! A new connection to addresses that passed the guard: TCP or a proxy tunnel, then TLS, then HTTP/1.1.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use bytes::Bytes;
use http_body_util::Full;
use hyper::client::conn::http1;
use hyper_util::{
    client::legacy::connect::{HttpConnector, proxy::Tunnel},
    rt::TokioIo,
};
use rustls::{ClientConfig, RootCertStore, client::Resumption, pki_types::ServerName};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    task::{AbortHandle, JoinSet},
};
use tokio_rustls::TlsConnector;
use tower_service::Service;

use crate::{
    EgressSettings, SettingError, Target,
    error::root_cause,
    settings::{CA_FILE, Proxy},
};

/// How long an address is tried alone before the next joins the race, as RFC 8305 advises.
const HEAD_START: Duration = Duration::from_millis(250);
/// A name with hundreds of silent addresses must not hold a socket for each.
const MAX_ADDRESSES: usize = 8;
const MAX_BUFFER_BYTES: usize = 64 * 1024;
const TLS_SESSIONS: usize = 8192;

/// An open connection. Dropping it closes the socket, whatever the receiver is doing.
pub(crate) struct Connection {
    pub sender: http1::SendRequest<Full<Bytes>>,
    driver: AbortHandle,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

pub(crate) struct Connector {
    tls: TlsConnector,
    proxy: Option<Proxy>,
}

impl Connector {
    pub fn new(settings: &EgressSettings) -> Result<Self, SettingError> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        for der in settings.extra_roots()? {
            roots.add(der.into()).map_err(|error| SettingError::new(CA_FILE, error))?;
        }
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, which no receiver requires")]
        let mut tls = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .with_safe_default_protocol_versions()
            .expect("ring supports the default TLS versions")
            .with_root_certificates(roots)
            .with_no_client_auth();
        tls.alpn_protocols = vec![b"http/1.1".to_vec()];
        tls.resumption = Resumption::in_memory_sessions(TLS_SESSIONS);
        Ok(Self { tls: Arc::new(tls).into(), proxy: settings.proxy()? })
    }

    pub async fn connect(&self, target: &Target, addresses: &[SocketAddr]) -> Result<Connection, String> {
        let host = target.host();
        let stream = self.race(addresses).await.map_err(|cause| format!("could not connect to {host}: {cause}"))?;
        if !target.is_https() {
            return speak_http(stream).await;
        }
        let name = match target.literal_address() {
            Some(address) => ServerName::from(address),
            None => {
                ServerName::try_from(host.to_owned()).map_err(|_| format!("{host} is not a name that TLS accepts"))?
            }
        };
        let secured = self.tls.connect(name, stream).await;
        speak_http(secured.map_err(|error| format!("the TLS handshake with {host} failed: {error}"))?).await
    }

    /// The first address to accept wins. The next starts when one fails or is slow.
    async fn race(&self, addresses: &[SocketAddr]) -> Result<TcpStream, String> {
        let mut waiting = alternate_families(addresses).into_iter().take(MAX_ADDRESSES);
        let mut racing = JoinSet::new();
        let mut failure = String::from("it has no address");
        loop {
            if let Some(address) = waiting.next() {
                racing.spawn(dial(address, self.proxy.clone()));
            }
            tokio::select! {
                finished = racing.join_next() => match finished {
                    Some(Ok(Ok(stream))) => return Ok(stream),
                    Some(Ok(Err(cause))) => failure = cause,
                    Some(Err(stopped)) => failure = stopped.to_string(),
                    None => return Err(failure),
                },
                () = tokio::time::sleep(HEAD_START), if waiting.len() > 0 => {}
            }
        }
    }
}

/// Keeps the resolver's order within a family, so that a broken family costs one head start.
fn alternate_families(addresses: &[SocketAddr]) -> Vec<SocketAddr> {
    let mut seen = [0_usize; 2];
    let mut ordered = addresses.to_vec();
    ordered.sort_by_cached_key(|address| {
        let rank = &mut seen[usize::from(address.is_ipv6())];
        *rank += 1;
        *rank
    });
    ordered
}

async fn dial(address: SocketAddr, proxy: Option<Proxy>) -> Result<TcpStream, String> {
    let stream = match proxy {
        Some(proxy) => tunnel(address, proxy).await.map_err(|cause| format!("the egress proxy failed: {cause}"))?,
        None => TcpStream::connect(address).await.map_err(|error| error.kind().to_string())?,
    };
    stream.set_nodelay(true).map_err(|error| error.to_string())?;
    Ok(stream)
}

/// The proxy is given the checked address, never the name, which it might resolve differently.
async fn tunnel(address: SocketAddr, proxy: Proxy) -> Result<TcpStream, String> {
    let mut tunnel = Tunnel::new(proxy.uri, HttpConnector::new());
    if let Some(authorization) = proxy.authorization {
        tunnel = tunnel.with_auth(authorization);
    }
    let destination = format!("http://{address}").parse().map_err(|error| root_cause(&error))?;
    tunnel.call(destination).await.map(TokioIo::into_inner).map_err(|error| root_cause(&error))
}

async fn speak_http(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Result<Connection, String> {
    let (sender, driver) = http1::Builder::new()
        .title_case_headers(true)
        .max_buf_size(MAX_BUFFER_BYTES)
        .handshake(TokioIo::new(stream))
        .await
        .map_err(|error| root_cause(&error))?;
    Ok(Connection { sender, driver: tokio::spawn(driver).abort_handle() })
}
