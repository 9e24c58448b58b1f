//! One installation in one cluster, as helm and kubectl see it.

use std::fmt;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::process::Command;

#[derive(Clone, Debug, clap::Args)]
pub struct Target {
    /// The Kubernetes namespace
    #[arg(long, short, default_value = "setline", value_parser = dns_label)]
    namespace: String,
    /// The name of the Helm release
    #[arg(long, default_value = "setline", value_parser = dns_label)]
    release: String,
    /// A context in your kubeconfig; by default the current one
    #[arg(long)]
    context: Option<String>,
}

fn dns_label(text: &str) -> Result<String, &'static str> {
    let label = text.trim().to_lowercase();
    let valid = label.starts_with(|first: char| first.is_ascii_alphanumeric())
        && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    if valid { Ok(label) } else { Err("must be letters, digits and hyphens") }
}

pub struct Release {
    pub name: String,
    pub namespace: String,
    /// Fixed at the start, so that what was confirmed for one cluster cannot happen to another.
    pub context: String,
}

impl Release {
    pub async fn at(target: Target) -> Result<Self> {
        let context = match target.context {
            Some(context) => context,
            None => printed(Command::new("kubectl").args(["config", "current-context"])).await?,
        };
        Ok(Self { name: target.release, namespace: target.namespace, context })
    }

    pub fn helm(&self, args: &[&str]) -> Command {
        let mut helm = Command::new("helm");
        helm.args(args).args(["--kube-context", &self.context, "--namespace", &self.namespace]);
        helm
    }

    pub fn kubectl(&self, args: &[&str]) -> Command {
        let mut kubectl = Command::new("kubectl");
        kubectl.args(args).args(["--context", &self.context, "--namespace", &self.namespace]);
        kubectl
    }

    /// A kubectl command for the user to run.
    pub fn advice(&self, args: &str) -> String {
        format!("kubectl --context {} --namespace {} {args}", self.context, self.namespace)
    }

    /// The release's objects of some kinds, which are comma-separated.
    pub async fn objects(&self, kinds: &str) -> Result<Vec<Object>> {
        let ours = format!("app.kubernetes.io/name=setline,app.kubernetes.io/instance={}", self.name);
        let list = json(&mut self.kubectl(&["get", kinds, "--selector", &ours, "--output=json"])).await?;
        Ok(items(&list["items"]).cloned().map(Object).collect())
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "release {} in namespace {} of {}", self.name, self.namespace, self.context)
    }
}

pub struct Object(pub Value);

impl Object {
    pub fn kind(&self) -> &str {
        text(&self.0["kind"])
    }

    pub fn name(&self) -> &str {
        text(&self.0["metadata"]["name"])
    }

    /// Which part of the chart it belongs to: `ingest`, `postgresql`, `keys`.
    pub fn component(&self) -> &str {
        text(&self.0["metadata"]["labels"]["app.kubernetes.io/component"])
    }

    pub fn is(&self, kind: &str, component: &str) -> bool {
        self.kind() == kind && self.component() == component
    }
}

/// Kubernetes leaves out strings and lists that are empty.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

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
