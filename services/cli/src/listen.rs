//! `setline listen`: a receiver, and a channel that leads to it for as long as it runs.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::{Method, StatusCode};
use serde_json::json;
use setline_runtime::task::stop_on_signal;
use setline_signing::generate_secret;
use tokio::signal::unix::{SignalKind, signal};

use crate::Receiver;
use crate::connection::Connection;
use crate::output::{field, inert};
use crate::patience::Patience;
use crate::receiver::Manner;

#[derive(clap::Args)]
pub struct Options {
    /// The service's name or id
    #[arg(short, long, env = "SETLINE_SERVICE", required_unless_present = "secret")]
    service: Option<String>,
    /// The user who gets a channel to this receiver, until it stops
    #[arg(short, long, required_unless_present = "secret")]
    user: Option<String>,
    /// What that channel wants: names, or patterns such as invoice.*
    #[arg(short, long, value_name = "A,B", value_delimiter = ',', default_value = "*")]
    event_types: Vec<String>,
    /// Where Setline reaches this receiver, if through a tunnel or a proxy
    #[arg(long)]
    url: Option<String>,
    /// Make no channel, and verify with the secret of one that exists
    #[arg(long, conflicts_with_all = ["user", "event_types", "url"])]
    secret: Option<String>,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    host: IpAddr,
    /// The port; by default, any free one
    #[arg(short, long)]
    port: Option<u16>,
    /// Answer with this status instead of 204, say to watch retries
    #[arg(long, value_parser = clap::value_parser!(u16).range(200..600))]
    status: Option<u16>,
    /// Print a line of JSON for each webhook
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(options: Options) -> Result<()> {
    let (stop, mut hang_up) = (stop_on_signal()?, signal(SignalKind::hangup())?);
    let secret = options.secret.as_deref().map_or_else(generate_secret, |secret| secret.trim().to_owned());
    let manner = Manner { status: options.status.map(StatusCode::from_u16).transpose()?, as_json: options.json };
    let address = SocketAddr::new(options.host, options.port.unwrap_or_default());
    let mut receiver = Receiver::start_on(address, &secret, manner).await?;
    let here = receiver.url();
    let mut serve = async || {
        eprintln!("Listening on {here} until Ctrl-C.\n");
        tokio::select! {
            () = stop.cancelled() => {}
            _ = hang_up.recv() => {}
            () = receiver.output_closed() => {}
        }
    };
    let (Some(service), Some(user)) = (&options.service, options.user.as_deref()) else {
        serve().await;
        return Ok(());
    };

    let api = options.connection.open()?;
    let channel = json!({
        "url": options.url.as_ref().unwrap_or(&here),
        "eventTypes": options.event_types,
        "secret": secret,
        "description": "Made by `setline listen`",
    });
    let create = api.within(Method::POST, service, Some(user), &["channels"])?.json(channel.to_string());
    let id = field(&api.send(&create).await.context("cannot make a channel to this receiver")?.json()?, "id");
    eprintln!("Made the channel {id} for {}.", inert(user));
    serve().await;

    let delete = api.within(Method::DELETE, service, Some(user), &["channels", &id])?;
    match api.insist(&delete, &mut Patience::new(Duration::from_secs(5))).await {
        Err(failure) if failure.status() != Some(StatusCode::NOT_FOUND) => {
            Err(failure).with_context(|| format!("cannot delete the channel {id}"))
        }
        _ => Ok(()),
    }
}
