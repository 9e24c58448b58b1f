//! What `setline dev` shows: a sample service whose webhook comes back to this terminal.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use reqwest::Method;
use serde_json::{Value, json};
use setline_domain::problem::shortened;
use setline_signing::{Signer, generate_secret};
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

const USER: &str = "/v1/services/demo/users/ada";
const SAMPLE: &str = r#"{"eventType": "todo.created", "payload": {"title": "Send a first webhook"}}"#;

pub struct Tour {
    pub url: String,
    pub api_key: String,
    pub dir: PathBuf,
}

impl Tour {
    pub async fn give(&self) -> Result<()> {
        let Self { url, api_key, dir } = self;
        let marker = dir.join("sample-made");
        let first_start = !marker.exists();
        if first_start {
            // These exist already if the database is not a private one.
            self.call(Method::POST, "/v1/services", json!({"name": "demo"})).await?;
            self.call(Method::POST, "/v1/services/demo/event_types", json!({"name": "todo.created"})).await?;
            self.call(Method::PUT, USER, json!({})).await?;
        }
        let (secret, arrived) = (generate_secret(), Arc::new(Notify::new()));
        let channel = json!({"url": receive(Signer::new(&secret), arrived.clone()).await?, "secret": secret, "eventTypes": ["*"]});
        // Someone who has deleted the sample does not get it back.
        let method = if first_start { Method::PUT } else { Method::PATCH };
        let has_sample = self.call(method, &format!("{USER}/channels/terminal"), channel).await?.is_success();

        println!(
            "\nSetline is running. Ctrl-C stops it.\n\n  API  {url}\n  Key  {api_key}\n  Env  {}\n",
            dir.join("env").display()
        );
        if first_start {
            let status = self.call(Method::POST, &format!("{USER}/events"), serde_json::from_str(SAMPLE)?).await?;
            ensure!(status.is_success(), "publishing answered {status}");
            tokio::time::timeout(Duration::from_secs(30), arrived.notified())
                .await
                .context("the webhook did not arrive")?;
            std::fs::write(marker, "")?;
        }
        if has_sample {
            println!(
                "Send an event, and its webhook is shown here:\n\n  curl {url}{USER}/events -H 'x-api-key: {api_key}' -d '{SAMPLE}'\n"
            );
        }
        Ok(())
    }

    async fn call(&self, method: Method, path: &str, body: Value) -> Result<StatusCode> {
        let request = reqwest::Client::builder().no_proxy().build()?.request(method, format!("{}{path}", self.url));
        Ok(request.header("x-api-key", &self.api_key).json(&body).send().await?.status())
    }
}

/// Starts a receiver that verifies and prints what it gets, and returns its URL.
async fn receive(signer: Signer, arrived: Arc<Notify>) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/", listener.local_addr()?);
    let show = async move |headers: HeaderMap, body: Bytes| {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let timestamp = header("webhook-timestamp").parse().unwrap_or_default();
        if !signer.verifies(header("webhook-signature"), header("webhook-id"), timestamp, &body) {
            println!("Refused a webhook whose signature is wrong.\n");
            return StatusCode::UNAUTHORIZED;
        }
        let text = shortened(&String::from_utf8_lossy(&body), 2_000).replace(char::is_control, " ");
        println!("Webhook received, signature verified:\n\n  {text}\n");
        arrived.notify_one();
        StatusCode::NO_CONTENT
    };
    let routes = Router::new().route("/", post(show)).layer(DefaultBodyLimit::disable());
    tokio::spawn(async move { setline_runtime::serve::serve(listener, routes, &CancellationToken::new()).await });
    Ok(url)
}
