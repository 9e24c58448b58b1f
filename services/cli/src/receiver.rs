//! A webhook receiver that verifies and prints what it gets.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use axum::Router;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use chrono::Utc;
use serde_json::Value;
use setline_domain::problem::shortened;
use setline_signing::Signer;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::output::{inert, inert_json, print};

const REPLAY_WINDOW_SECONDS: u64 = 300;
const LARGEST_BODY: usize = 256 << 20;
const SHOWN_CHARACTERS: usize = 2_000;

pub struct Receiver {
    address: SocketAddr,
    /// Changes with each verified webhook, and says whether it could be printed.
    printed: watch::Receiver<bool>,
}

#[derive(Clone, Copy, Default)]
pub struct Manner {
    /// The answer to a verified webhook, if not 204.
    pub status: Option<StatusCode>,
    pub as_json: bool,
}

impl Receiver {
    /// Serves on a free loopback port for as long as the program runs.
    pub async fn start(secret: &str) -> Result<Self> {
        Self::start_on(([127, 0, 0, 1], 0).into(), secret, Manner::default()).await
    }

    pub(crate) async fn start_on(address: SocketAddr, secret: &str, manner: Manner) -> Result<Self> {
        let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        let (address, signer) = (listener.local_addr()?, Signer::new(secret));
        let (report, printed) = watch::channel(true);
        let receive = async move |headers: HeaderMap, body: Bytes| {
            let webhook = Webhook { headers, body };
            if let Err(cause) = webhook.verify(&signer) {
                eprintln!("Refused a request: {cause}.\n");
                return (StatusCode::UNAUTHORIZED, String::new());
            }
            report.send_replace(print(if manner.as_json { webhook.as_json() } else { webhook.as_text() }).is_ok());
            match webhook.challenge() {
                Some(challenge) => (StatusCode::OK, challenge),
                None => (manner.status.unwrap_or(StatusCode::NO_CONTENT), String::new()),
            }
        };
        let routes = Router::new().fallback(post(receive)).layer(DefaultBodyLimit::max(LARGEST_BODY));
        tokio::spawn(async move { setline_runtime::serve::serve(listener, routes, &CancellationToken::new()).await });
        Ok(Self { address, printed })
    }

    pub fn url(&self) -> String {
        format!("http://{}/", self.address)
    }

    /// Waits for a verified webhook that was not waited for before.
    pub async fn arrival(&mut self) {
        let _ = self.printed.changed().await;
    }

    pub(crate) async fn output_closed(&mut self) {
        let _ = self.printed.wait_for(|printed| !printed).await;
    }
}

struct Webhook {
    headers: HeaderMap,
    body: Bytes,
}

impl Webhook {
    fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// The header has the service's brand in its name.
    fn event_type(&self) -> &str {
        let mut names = self.headers.keys().map(|name| name.as_str());
        let is_branded = |brand: &str| self.headers.contains_key(format!("{brand}-signature"));
        names.find(|name| name.strip_suffix("-event").is_some_and(is_branded)).map_or("", |name| self.header(name))
    }

    fn verify(&self, signer: &Signer) -> Result<(), &'static str> {
        let timestamp: i64 = self.header("webhook-timestamp").parse().map_err(|_| "it is not signed")?;
        if !signer.verifies(self.header("webhook-signature"), self.header("webhook-id"), timestamp, &self.body) {
            return Err("its signature is wrong");
        }
        if Utc::now().timestamp().abs_diff(timestamp) > REPLAY_WINDOW_SECONDS {
            return Err("it was signed more than five minutes from now");
        }
        Ok(())
    }

    /// What a service that requires confirmation wants echoed.
    fn challenge(&self) -> Option<String> {
        let is_setlines_own = setline_domain::name::is_reserved(self.event_type());
        let body: Value = is_setlines_own.then(|| serde_json::from_slice(&self.body).ok())??;
        body["data"]["challenge"].as_str().map(String::from)
    }

    fn as_text(&self) -> String {
        let body = inert_json(&shortened(&String::from_utf8_lossy(&self.body), SHOWN_CHARACTERS));
        format!("Webhook received, signature verified: {}\n\n  {body}\n", inert(self.event_type()))
    }

    /// The body is a string, because a template can make it anything.
    fn as_json(&self) -> String {
        let headers = self.headers.keys().map(|name| (name.to_string(), Value::from(self.header(name.as_str()))));
        let webhook = serde_json::json!({
            "id": self.header("webhook-id"),
            "eventType": self.event_type(),
            "headers": Value::from_iter(headers),
            "body": String::from_utf8_lossy(&self.body),
        });
        inert_json(&webhook.to_string())
    }
}
