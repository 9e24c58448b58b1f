//! `setline ui`.

use std::time::Duration;

use anyhow::Result;
use reqwest::Method;
use serde::de::IgnoredAny;

use crate::connection::Connection;
use crate::output::print;

#[derive(clap::Args)]
pub struct Options {
    /// Print the link, which holds the key, instead of opening it
    #[arg(long)]
    print: bool,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(options: Options) -> Result<()> {
    let target = options.connection.target()?;
    let api = target.open()?;
    api.read::<IgnoredAny>(&api.request(Method::GET, ["v1", "me"])?, Duration::ZERO).await?;

    // A browser sends no fragment to the server, so the key reaches no access log.
    let key: String = url::form_urlencoded::byte_serialize(target.key()?.as_bytes()).collect();
    let link = format!("{}#key={key}", api.request(Method::GET, ["ui", "sign-in"])?.url());
    if !options.print {
        if open::that(&link).is_ok() {
            return Ok(print("Opened the UI in your browser.")?);
        }
        eprintln!("No browser could be opened. This link signs you in:");
    }
    Ok(print(link)?)
}
