//! Running helm and kubectl.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::process::Command;

/// Runs a command to its end and returns what it printed. A failure quotes its complaint.
pub async fn printed(command: &mut Command) -> Result<String> {
    let program = command.as_std().get_program().display().to_string();
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await;
    let output = output.with_context(|| format!("cannot run {program}, which must be installed and on PATH"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} failed: {}", complaint.trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub async fn json(command: &mut Command) -> Result<Value> {
    Ok(serde_json::from_str(&printed(command).await?)?)
}
