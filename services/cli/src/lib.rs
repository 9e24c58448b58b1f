//! The commands that talk to a running Setline.

mod api;
mod connection;
mod dev_servers;
mod doctor;
mod input;
mod listen;
mod output;
mod patience;
mod publish;
mod receiver;
mod resources;
mod tail;
mod ui;

use std::io::{self, Write};

pub use api::{Api, Failure, Request};
pub use dev_servers::announce_dev;
pub use receiver::Receiver;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Publish one event from flags, or many from a file
    Publish(publish::Options),
    /// Show attempts as they are made
    Tail(tail::Options),
    /// Receive webhooks here, verify them and print them
    Listen(listen::Options),
    #[command(flatten)]
    Resource(resources::Call),
    /// Open the UI in a browser, signed in
    Ui(ui::Options),
    /// Check the API, database, broker, keys and dispatchers, and say what to fix
    Doctor(doctor::Options),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// `whole` describes the binary that these commands are part of.
pub async fn run(command: Command, whole: fn() -> clap::Command) -> anyhow::Result<()> {
    let outcome = match command {
        Command::Publish(options) => publish::run(options).await,
        Command::Tail(options) => tail::run(options).await,
        Command::Listen(options) => listen::run(options).await,
        Command::Resource(call) => call.run().await,
        Command::Ui(options) => ui::run(options).await,
        Command::Doctor(options) => doctor::run(options).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut whole(), "setline", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    };
    match outcome {
        // A reader such as `head` has seen enough.
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => Ok(()),
        outcome => outcome,
    }
}
