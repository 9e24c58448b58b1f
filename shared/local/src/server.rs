//! The life of one server in its folder.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::sys::signal::Signal;

use crate::files::{self, PASSABLE};
use crate::port::Port;
use crate::process::{Process, poll};
use crate::run::last_lines;

/// Generous, because recovery after a crash under load replays a long log.
const START_LIMIT: Duration = Duration::from_secs(180);
const STOP_LIMIT: Duration = Duration::from_secs(60);

/// A server's folder, which nobody else can claim while this lives.
pub(crate) struct Folder {
    pub path: PathBuf,
    pub password: String,
    _lock: File,
}

impl Folder {
    pub async fn claim(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path)?;
        files::make_dir(&path, PASSABLE)?;
        // A child that is being spawned holds a copy of a lock just released, for an instant.
        let lock = files::lock(&path.join("owner.lock"), Duration::from_millis(500)).await?;
        let lock = lock.with_context(|| {
            format!("{} is in use by another process; stop that one or choose another folder", path.display())
        })?;
        Ok(Self { password: files::password(&path.join("password"))?, path, _lock: lock })
    }
}

/// How to run one kind of server.
pub(crate) trait Recipe: Send + Sync {
    fn name(&self) -> &'static str;

    /// Must become the server itself, not a script that waits for it.
    fn command(&self, folder: &Folder, port: &Port) -> Command;

    fn is_ready(&self, _folder: &Folder, port: &Port, _pid: u32) -> bool {
        port.is_open()
    }

    fn orderly_signal(&self) -> Signal {
        Signal::SIGTERM
    }

    /// Ends the server at once, when it is dropped or we die.
    fn last_signal(&self) -> Signal {
        Signal::SIGKILL
    }
}

/// What [`Postgres`](crate::Postgres), [`RabbitMq`](crate::RabbitMq) and [`Mailpit`](crate::Mailpit)
/// dereference to. Dropping one ends it abruptly; call [`stop`](Self::stop) first for a clean end.
pub struct Server {
    process: Process,
    recipe: Box<dyn Recipe>,
    port: Port,
    folder: Folder,
}

impl Server {
    pub(crate) async fn start(recipe: impl Recipe + 'static, folder: Folder, port: Port) -> Result<Self> {
        let process = launch(&recipe, &folder, &port).await?;
        Ok(Self { process, recipe: Box::new(recipe), port, folder })
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// The server's main process.
    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    /// The password of the user `setline`.
    pub fn password(&self) -> &str {
        &self.folder.password
    }

    pub fn dir(&self) -> &Path {
        &self.folder.path
    }

    pub fn is_running(&mut self) -> bool {
        self.process.exit_status().is_none()
    }

    /// Stops the server in order. One that will not stop is killed, and that is an error.
    pub async fn stop(&mut self) -> Result<()> {
        self.process.signal(self.recipe.orderly_signal())?;
        if self.process.wait(STOP_LIMIT).await.is_none() {
            self.kill().await?;
            bail!("{} did not stop within {STOP_LIMIT:?} and was killed", self.recipe.name());
        }
        Ok(())
    }

    /// Sends SIGKILL to all of the server's processes, and waits until they and the port are gone.
    pub async fn kill(&mut self) -> Result<()> {
        self.process.kill_family().await?;
        vacancy(&self.folder).await?;
        let closed = poll(STOP_LIMIT, || (!self.port.is_open()).then_some(())).await;
        closed.with_context(|| format!("port {} is still open after {} was killed", self.port, self.recipe.name()))
    }

    /// Starts the server again on the same port and data, stopping it first if it runs.
    pub async fn restart(&mut self) -> Result<()> {
        self.stop().await?;
        self.process = launch(&*self.recipe, &self.folder, &self.port).await?;
        Ok(())
    }
}

async fn launch(recipe: &dyn Recipe, folder: &Folder, port: &Port) -> Result<Process> {
    let log_path = folder.path.join("server.log");
    let log = files::open_private(&log_path)?;
    let earlier_runs = usize::try_from(log.metadata()?.len())?;
    let mut command = recipe.command(folder, port);
    command.stdin(vacancy(folder).await?).stdout(log.try_clone()?).stderr(log);
    let mut process = Process::spawn_ending_with(&mut command, recipe.last_signal())?;

    let outcome = poll(START_LIMIT, || match process.exit_status() {
        Some(status) => Some(Err(format!("ended while starting ({status})"))),
        None => recipe.is_ready(folder, port, process.pid()).then_some(Ok(())),
    });
    if let Err(failure) = outcome.await.unwrap_or_else(|| Err(format!("was not ready within {START_LIMIT:?}"))) {
        let log = fs::read(&log_path)?;
        let end = last_lines(&String::from_utf8_lossy(log.get(earlier_runs..).unwrap_or(&log)));
        bail!("{} {failure}. The end of {}:\n{end}", recipe.name(), log_path.display());
    }
    Ok(process)
}

/// Waits until the last process of the previous run has gone. Every process of a server inherits
/// this lock as its standard input, so it is free only then.
async fn vacancy(folder: &Folder) -> Result<File> {
    let lock = files::lock(&folder.path.join("running.lock"), STOP_LIMIT).await?;
    lock.with_context(|| format!("an earlier server is still running in {}", folder.path.display()))
}

/// Lets a type with a `server` field be used as that [`Server`].
macro_rules! acts_as_server {
    ($name:ty) => {
        impl std::ops::Deref for $name {
            type Target = $crate::Server;

            fn deref(&self) -> &Self::Target {
                &self.server
            }
        }

        impl std::ops::DerefMut for $name {
            fn deref_mut(&mut self) -> &mut Self::Target {
                &mut self.server
            }
        }
    };
}
pub(crate) use acts_as_server;
