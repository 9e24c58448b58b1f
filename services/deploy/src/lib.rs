//! `setline deploy` and `setline destroy`: the Helm chart in k8s/, driven through helm and kubectl.

mod access;
mod deploy;
mod destroy;
mod object;
mod program;
mod progress;
mod release;

#[derive(Clone, Debug, clap::Subcommand)]
pub enum Command {
    /// Install or upgrade Setline on Kubernetes; needs helm and kubectl
    Deploy(deploy::Options),
    /// Remove Setline from Kubernetes, after saying what that deletes
    Destroy(destroy::Options),
}

pub async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Deploy(options) => deploy::run(options).await,
        Command::Destroy(options) => destroy::run(options).await,
    }
}
