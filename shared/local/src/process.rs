//! Child processes that cannot outlive us.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// A frozen group must be continued before it can act on a signal.
const END_GROUP: &str = r#"read group && ! read dismissed && kill -s "$1" -- "-$group" && kill -s CONT -- "-$group""#;

/// A child in a process group of its own, so that Ctrl-C reaches only its parent. It ends when this
/// is dropped, and also when the parent dies without running destructors.
pub struct Process {
    child: Child,
    watchdog: Child,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        Self::spawn_ending_with(command, Signal::SIGKILL)
    }

    /// `last_signal` is what the child's group gets when it is abandoned.
    pub(crate) fn spawn_ending_with(command: &mut Command, last_signal: Signal) -> Result<Self> {
        let mut watchdog = watchdog(END_GROUP)
            .arg(last_signal.as_str().trim_start_matches("SIG"))
            .spawn()
            .context("cannot run /bin/sh")?;
        match command.process_group(0).spawn() {
            Ok(child) => {
                tell(&mut watchdog, &child.id().to_string());
                Ok(Self { child, watchdog })
            }
            Err(error) => {
                watchdog.wait()?;
                Err(error).with_context(|| format!("cannot run {}", command.get_program().display()))
            }
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Does nothing once the process has ended.
    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        if self.exit_status().is_none() {
            kill(Pid::from_raw(self.pid().cast_signed()), signal)?;
        }
        Ok(())
    }

    /// `None` while the process runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().ok()??;
        // The pid may now be given to another process.
        tell(&mut self.watchdog, "dismissed");
        drop(self.watchdog.stdin.take());
        Some(status)
    }

    /// `None` if the process still runs after `limit`.
    pub async fn wait(&mut self, limit: Duration) -> Option<ExitStatus> {
        poll(limit, || self.exit_status()).await
    }

    /// Sends SIGKILL to the process and its children, which may have left its group.
    pub(crate) async fn kill_family(&mut self) -> Result<()> {
        if self.exit_status().is_some() {
            return Ok(());
        }
        // Frozen, it can neither start another child nor react to losing one.
        self.signal(Signal::SIGSTOP)?;
        let children = Command::new("pgrep").args(["-P", &self.pid().to_string()]).output();
        self.signal(Signal::SIGKILL)?;
        for child in String::from_utf8(children.context("cannot run pgrep")?.stdout)?.lines() {
            // It may have gone by itself.
            kill(Pid::from_raw(child.parse()?), Signal::SIGKILL).ok();
        }
        self.wait(Duration::from_secs(30)).await.context("the process survived SIGKILL")?;
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // `wait` closes the watchdog's input, which sets it off.
        self.watchdog.wait().ok();
        self.child.wait().ok();
    }
}

/// A shell whose input is a pipe from us. The kernel closes that pipe however we end, so a script
/// that reads it learns of our death, on Linux and macOS alike.
pub(crate) fn watchdog(script: &str) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", script, "setline-watchdog"]).current_dir("/").process_group(0);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    shell
}

pub(crate) fn tell(watchdog: &mut Child, line: &str) {
    if let Some(input) = &mut watchdog.stdin {
        writeln!(input, "{line}").ok();
    }
}

/// Asks `check` until it has an answer or `limit` has passed.
pub(crate) async fn poll<T>(limit: Duration, mut check: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let answer = check();
        if answer.is_some() || start.elapsed() >= limit {
            return answer;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
