//! One installation in one cluster, as helm and kubectl see it.

use std::fmt;

use anyhow::Result;
use tokio::process::Command;

use crate::object::{Object, items};
use crate::program::{json, printed};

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
