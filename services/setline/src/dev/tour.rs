//! What `setline dev` shows: a sample service whose webhook comes back to this terminal.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde_json::{Value, json};
use setline_cli::{Api, Receiver};
use setline_signing::generate_secret;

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
        let secret = generate_secret();
        let mut receiver = Receiver::start(&secret).await?;
        let channel = json!({"url": receiver.url(), "secret": secret, "eventTypes": ["*"]});
        // Someone who has deleted the sample does not get it back.
        let method = if first_start { Method::PUT } else { Method::PATCH };
        let has_sample = self.call(method, &format!("{USER}/channels/terminal"), channel).await?;

        println!(
            "\nSetline is running. Ctrl-C stops it.\n\n  API  {url}\n  UI   {url}/ui/sign-in#key={api_key}\n  Key  {api_key}\n  Env  {}\n",
            dir.join("env").display()
        );
        if first_start {
            let published = self.call(Method::POST, &format!("{USER}/events"), serde_json::from_str(SAMPLE)?).await?;
            ensure!(published, "its event was refused");
            tokio::time::timeout(Duration::from_secs(30), receiver.arrival())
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

    /// Says whether the API agreed.
    async fn call(&self, method: Method, path: &str, body: Value) -> Result<bool> {
        let api = Api::new(&self.url, &self.api_key)?;
        let request = api.request(method, path.split('/').skip(1))?.json(body.to_string());
        Ok(api.exchange(&request).await?.status.is_success())
    }
}
