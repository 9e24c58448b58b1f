//! Which Setline to talk to, and with which key.

use anyhow::{Context, Result};

use crate::Api;
use crate::dev_servers::{self, Dev};

#[derive(clap::Args)]
#[command(about = None, next_help_heading = "Connection")]
pub struct Connection {
    /// Where Setline is; by default, a running `setline dev`
    #[arg(long, env = "SETLINE_URL", value_name = "URL")]
    api_url: Option<String>,
    /// The API key; by default, that of the `setline dev`
    #[arg(long, env = "SETLINE_API_KEY", value_name = "KEY", hide_env_values = true)]
    api_key: Option<String>,
}

pub struct Target {
    pub url: String,
    pub key: Option<String>,
    /// The `setline dev` that serves `url`, if one does.
    pub dev: Option<Dev>,
}

impl Connection {
    pub fn target(&self) -> Result<Target> {
        let (url, dev) = match self.api_url.as_deref().map(|url| url.trim().trim_end_matches('/')) {
            // A dev's key goes to that dev alone.
            Some(url) => (url.to_owned(), dev_servers::running().into_iter().find(|dev| dev.url == url)),
            None => dev_servers::nearest().map(|dev| (dev.url.clone(), Some(dev)))?,
        };
        let key = self.api_key.clone().or_else(|| dev.as_ref().map(|dev| dev.key.clone()));
        Ok(Target { url, key, dev })
    }

    pub fn open(&self) -> Result<Api> {
        self.target()?.open()
    }
}

impl Target {
    pub fn key(&self) -> Result<&str> {
        self.key.as_deref().map(str::trim).context("set SETLINE_API_KEY (--api-key)")
    }

    pub fn open(&self) -> Result<Api> {
        Api::new(&self.url, self.key()?)
    }
}
