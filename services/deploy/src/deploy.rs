//! Installs or upgrades the chart.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};
use tokio::process::Command;

use crate::access;
use crate::program::printed;
use crate::progress::Progress;
use crate::release::{Release, Target};

static CHART: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../k8s/setline");

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    #[command(flatten)]
    target: Target,
    /// The image that you built from deploy/Dockerfile, as registry/name:tag
    #[arg(long)]
    image: Option<String>,
    /// Also run a single-node PostgreSQL, RabbitMQ, Prometheus, Tempo and Grafana
    #[arg(long)]
    trial: bool,
    /// A file of chart values; an upgrade keeps the values that it is not given again
    #[arg(long, short = 'f', value_name = "FILE")]
    values: Vec<PathBuf>,
    /// One chart value, as for helm: dispatcher.replicas=3
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<String>,
    /// How long to wait for the pods to be ready
    #[arg(long, value_name = "SECONDS", default_value_t = 600, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// Print no key or password, for a log that others can read
    #[arg(long)]
    hide_secrets: bool,
}

pub async fn run(options: Options) -> Result<()> {
    let release = Release::at(options.target.clone()).await?;
    let chart = tempfile::tempdir()?;
    CHART.extract(&chart).context("cannot unpack the chart")?;

    eprintln!("Checking the values for {release}");
    printed(upgrade(&release, chart.path(), &options).arg("--dry-run=server")).await?;
    ensure_namespace(&release).await?;

    eprintln!("Applying the chart, and waiting up to {} s for its pods", options.timeout);
    let mut helm = upgrade(&release, chart.path(), &options);
    helm.args(["--wait", &format!("--timeout={}s", options.timeout)]);
    let applied = Progress::new(&release).during(printed(&mut helm)).await;
    applied.with_context(|| format!("the release is not ready; `{}` says more", release.advice("describe pods")))?;

    access::print(&release, options.hide_secrets).await
}

fn upgrade(release: &Release, chart: &Path, options: &Options) -> Command {
    // The new chart's defaults, under whatever the user has set before.
    let mut helm = release.helm(&["upgrade", "--install", "--reset-then-reuse-values", &release.name]);
    helm.arg(chart);
    for file in &options.values {
        helm.arg("--values").arg(file);
    }
    if let Some(image) = &options.image {
        helm.arg(format!("--set-string=image={}", image.trim()));
    }
    if options.trial {
        helm.arg("--set=trial.servers=true,trial.monitoring=true");
    }
    helm.args(options.set.iter().map(|value| format!("--set={value}")));
    helm
}

/// A namespace that exists keeps its own rules, since other things may run in it.
async fn ensure_namespace(release: &Release) -> Result<()> {
    let namespace = &release.namespace;
    let found = printed(&mut release.kubectl(&["get", "namespace", namespace, "--ignore-not-found"])).await?;
    if found.is_empty() {
        eprintln!("Creating the namespace, with the restricted Pod Security profile");
        printed(&mut release.kubectl(&["create", "namespace", namespace])).await?;
        let restricted = "pod-security.kubernetes.io/enforce=restricted";
        printed(&mut release.kubectl(&["label", "namespace", namespace, restricted])).await?;
    }
    Ok(())
}
