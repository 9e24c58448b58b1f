//! A bare HTTP/1.1 client, since the driver shares its cores with what it measures.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::future::try_join_all;
use http::{HeaderValue, Method, Request, StatusCode, Uri, header};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{net::TcpStream, time::timeout};
use url::Url;

/// Connections over which set-up calls are made.
const SET_UP_CONNECTIONS: usize = 16;
const SET_UP_TIMEOUT: Duration = Duration::from_secs(120);

/// A request that sets something up or takes it down.
pub struct Call {
    pub method: Method,
    pub path: String,
    pub body: Option<Value>,
}

impl Call {
    pub fn post(path: String, body: Value) -> Self {
        Self { method: Method::POST, path, body: Some(body) }
    }

    pub fn put(path: String, body: Value) -> Self {
        Self { method: Method::PUT, path, body: Some(body) }
    }

    pub fn bare(method: Method, path: String) -> Self {
        Self { method, path, body: None }
    }
}

pub struct Api {
    address: String,
    prefix: String,
    host: HeaderValue,
    authorization: HeaderValue,
}

impl Api {
    pub fn new(url: &Url, key: &str) -> Result<Self> {
        ensure!(url.scheme() == "http", "{url} must start with http://; the driver publishes without TLS");
        let address = format!("{}:{}", url.host_str().context("no host")?, url.port().unwrap_or(80));
        Ok(Self {
            prefix: url.path().trim_end_matches('/').to_owned(),
            host: address.parse()?,
            authorization: format!("Bearer {}", key.trim()).parse().context("the key cannot go in a header")?,
            address,
        })
    }

    pub fn uri(&self, path: &str) -> Result<Uri> {
        Ok(format!("{}{path}", self.prefix).parse()?)
    }

    pub fn connection(&self) -> Connection<'_> {
        Connection { api: self, sender: None }
    }

    /// Makes the calls side by side, and stops at the first that fails.
    pub async fn call_all(&self, calls: impl IntoIterator<Item = Call>) -> Result<()> {
        let calls = Mutex::new(calls.into_iter());
        let next = || calls.lock().next();
        let work = async || {
            let mut connection = self.connection();
            while let Some(call) = next() {
                connection.call(call).await?;
            }
            anyhow::Ok(())
        };
        try_join_all((0..SET_UP_CONNECTIONS).map(|_| work())).await?;
        Ok(())
    }
}

/// One connection, made again when it breaks.
pub struct Connection<'a> {
    api: &'a Api,
    sender: Option<SendRequest<Full<Bytes>>>,
}

impl Connection<'_> {
    pub async fn connect(&mut self) -> Result<()> {
        self.sender = Some(self.take_sender().await?);
        Ok(())
    }

    pub async fn send(&mut self, method: Method, uri: Uri, body: Vec<u8>) -> Result<(StatusCode, Bytes)> {
        let request = Request::builder()
            .method(method)
            .uri(uri)
            .header(header::HOST, self.api.host.clone())
            .header(header::AUTHORIZATION, self.api.authorization.clone())
            .header(header::CONTENT_TYPE, const { HeaderValue::from_static("application/json") })
            .body(Full::from(body))?;
        // Put back only after a whole exchange, so that one that fails or times out gets a new connection.
        let mut sender = self.take_sender().await?;
        let response = sender.send_request(request).await?;
        let answer = (response.status(), response.into_body().collect().await?.to_bytes());
        self.sender = Some(sender);
        Ok(answer)
    }

    /// Makes a call that must succeed, and returns the answer's body.
    pub async fn call(&mut self, Call { method, path, body }: Call) -> Result<Bytes> {
        let body = body.map(|json| json.to_string().into_bytes()).unwrap_or_default();
        let exchange = timeout(SET_UP_TIMEOUT, self.send(method.clone(), self.api.uri(&path)?, body));
        let (status, answer) = async { exchange.await? }.await.with_context(|| format!("{method} {path}"))?;
        let already_gone = method == Method::DELETE && status == StatusCode::NOT_FOUND;
        ensure!(status.is_success() || already_gone, "{method} {path}: {}", describe(status, &answer));
        Ok(answer)
    }

    async fn take_sender(&mut self) -> Result<SendRequest<Full<Bytes>>> {
        if let Some(mut sender) = self.sender.take()
            && sender.ready().await.is_ok()
        {
            return Ok(sender);
        }
        let address = &self.api.address;
        let stream = TcpStream::connect(address).await.with_context(|| format!("cannot connect to {address}"))?;
        stream.set_nodelay(true)?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(sender)
    }
}

pub fn describe(status: StatusCode, body: &[u8]) -> String {
    format!("{status} {}", String::from_utf8_lossy(&body[..body.len().min(300)]))
}
