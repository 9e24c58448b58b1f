//! The `setline` binary: reads the settings and wires the parts together.

mod dev;
mod master_keys;
mod rewrap;
mod servers;
mod settings;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use setline_store::{DatabaseSettings, Store};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Self-hosted webhooks and notifications
#[derive(Parser)]
#[command(name = "setline", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run everything on this machine, with a private PostgreSQL and RabbitMQ
    Dev(dev::DevSettings),
    #[command(flatten)]
    Client(setline_cli::Command),
    /// Serve the API and take events in
    Ingest(servers::IngestCommand),
    /// Deliver messages
    Dispatcher(servers::DispatcherCommand),
    /// Bring the database's schema up to date
    Migrate(DatabaseSettings),
    /// Put every channel's secrets under the current master key
    Rewrap(rewrap::RewrapCommand),
    /// Print the OpenAPI document
    Openapi,
    #[command(flatten)]
    Kubernetes(setline_deploy::Command),
}

#[tokio::main]
async fn main() -> ExitCode {
    #[allow(deprecated, reason = "ring has no post-quantum algorithms, but builds with only a C compiler")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let outcome = match settings::parse::<Arguments>().command {
        Command::Dev(settings) => dev::run(settings).await,
        Command::Client(command) => setline_cli::run(command, Arguments::command).await,
        Command::Ingest(command) => command.run().await,
        Command::Dispatcher(command) => command.run().await,
        Command::Migrate(database) => {
            Store::migrate(&database).await.inspect(|()| println!("The schema is up to date."))
        }
        Command::Rewrap(command) => command.run().await,
        Command::Kubernetes(command) => setline_deploy::run(command).await,
        Command::Openapi => {
            setline_ingest::openapi().to_pretty_json().map(|json| println!("{json}")).map_err(Into::into)
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
