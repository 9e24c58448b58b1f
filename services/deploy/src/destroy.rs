//! Removes a release, and the disks and keys that `helm uninstall` leaves behind.

use std::io::Write;

use anyhow::{Result, ensure};

use crate::object::Object;
use crate::program::printed;
use crate::release::{Release, Target};

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    #[command(flatten)]
    target: Target,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(options: Options) -> Result<()> {
    let release = Release::at(options.target).await?;
    let objects = release.objects("deployments,statefulsets,persistentvolumeclaims,secrets").await?;
    ensure!(!objects.is_empty(), "Setline has no {release}");
    let plan = Plan::of(&objects);

    if plan.workloads.is_empty() && plan.disks.is_empty() {
        println!("Nothing of {release} runs any more.");
    } else {
        println!("This deletes, for good, from {release}:\n{}", plan.losses());
        if !plan.database_goes {
            println!("A PostgreSQL or RabbitMQ of your own is not touched.\n");
        }
        ensure!(options.yes || confirmed(&release)?, "nothing was deleted");
        carry_out(&plan, &release).await?;
        println!("Deleted. The namespace {} is still there.", release.namespace);
    }
    if let Some(keys) = plan.keys.filter(|_| !plan.database_goes) {
        let command = release.advice(&format!("delete secret {}", keys.name()));
        println!("The master key was kept, since your database needs it. To delete it too:\n  {command}");
    }
    Ok(())
}

struct Plan<'a> {
    workloads: Vec<&'a Object>,
    disks: Vec<&'a Object>,
    keys: Option<&'a Object>,
    /// Whether the database in use is the chart's own. A disk alone may be left from an earlier trial.
    database_goes: bool,
}

impl<'a> Plan<'a> {
    fn of(objects: &'a [Object]) -> Self {
        let of_kinds = |kinds: &[&str]| objects.iter().filter(|object| kinds.contains(&object.kind())).collect();
        Self {
            workloads: of_kinds(&["Deployment", "StatefulSet"]),
            disks: of_kinds(&["PersistentVolumeClaim"]),
            keys: objects.iter().find(|object| object.is("Secret", "keys")),
            database_goes: objects.iter().any(|object| object.is("StatefulSet", "postgresql")),
        }
    }

    /// What Helm does not delete, and we do.
    fn leftovers(&self) -> impl Iterator<Item = &Object> {
        self.disks.iter().copied().chain(self.keys.filter(|_| self.database_goes))
    }

    fn losses(&self) -> String {
        let line = |object: &Object, note: &str| format!("  {} {}: {note}\n", object.kind(), object.name());
        let workloads = self.workloads.iter().map(|workload| line(workload, "its pods, Services and policies"));
        workloads.chain(self.leftovers().map(|object| line(object, contents(object)))).collect()
    }
}

fn contents(object: &Object) -> &'static str {
    match object.component() {
        "postgresql" => "THE DATABASE, with every channel, event and undelivered message",
        "rabbitmq" => "the broker's queues, with any AMQP events not yet taken in",
        "keys" => "the master key, without which no backup of the database can be used",
        _ => "monitoring data",
    }
}

fn confirmed(release: &Release) -> Result<bool> {
    print!("Type the release's name ({}) to go on: ", release.name);
    std::io::stdout().flush()?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(answer.trim().eq_ignore_ascii_case(&release.name))
}

async fn carry_out(plan: &Plan<'_>, release: &Release) -> Result<()> {
    eprintln!("Stopping the pods");
    printed(&mut release.helm(&["uninstall", &release.name, "--ignore-not-found", "--wait"])).await?;
    for object in plan.leftovers() {
        eprintln!("Deleting {} {}", object.kind(), object.name());
        printed(&mut release.kubectl(&["delete", object.kind(), object.name(), "--ignore-not-found"])).await?;
    }
    Ok(())
}
