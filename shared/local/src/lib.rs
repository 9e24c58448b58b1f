//! Private PostgreSQL, RabbitMQ and Mailpit servers for `setline dev`, the tests and the benchmark.
//!
//! Each runs as a child of this process, listens on 127.0.0.1 behind a random password, and keeps
//! its data and log in a folder of its own. None outlives this process, however that ends, and none
//! is tied to the tokio runtime that started it. [`Server`] has what the three have in common.
//!
//! The programs are looked for in the folders listed in `SETLINE_TOOLS`, then on the machine, and
//! are otherwise installed from conda-forge into a cache.

mod account;
mod conda;
mod files;
mod mailpit;
mod port;
mod postgres;
mod process;
mod rabbitmq;
mod run;
mod scratch;
mod server;
mod tools;

pub use files::{kept_secret, write_private};
pub use mailpit::Mailpit;
pub use nix::sys::signal::Signal;
pub use port::{Port, free_port};
pub use postgres::Postgres;
pub use process::Process;
pub use rabbitmq::{RabbitMq, RabbitMqOptions};
pub use scratch::Scratch;
pub use server::Server;
pub use tools::find_program;

/// The one account on every server.
const USER: &str = "setline";
