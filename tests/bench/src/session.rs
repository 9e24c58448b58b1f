//! The order of runs: workload by workload, alternating between the targets.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio_util::sync::CancellationToken;

use crate::{
    meter::Group,
    options::Options,
    receiver::Receiver,
    report::{Report, number},
    site::Site,
    target::Target,
    trial::{Run, Trial},
    workload::Workload,
};

pub struct Session<'a> {
    pub options: &'a Options,
    pub targets: Vec<Box<dyn Target>>,
    pub watched: Vec<Group>,
    pub receiver: Receiver,
    pub interrupted: CancellationToken,
}

impl Session<'_> {
    /// A workload that fails is noted in the report, and the rest still run.
    pub async fn run(&self, workloads: &[Workload], report: &mut Report) {
        for workload in workloads.iter().take_while(|_| !self.interrupted.is_cancelled()) {
            let mut entrants: Vec<(&dyn Target, Option<Site>)> = Vec::new();
            for target in &self.targets {
                match target.objection(workload) {
                    Some(why) => report.notes.push(format!("{} did not run {}: {why}.", target.name(), workload.name)),
                    None => entrants.push((target.as_ref(), None)),
                }
            }
            let running = self.interrupted.run_until_cancelled(self.alternate(*workload, &mut entrants, report));
            if let Err(error) = running.await.unwrap_or_else(|| Err(anyhow!("interrupted"))) {
                report.fail(format!("{}: {error:#}", workload.name));
            }
            for site in entrants.into_iter().filter_map(|(_, site)| site) {
                let name = site.name.clone();
                if let Err(error) = site.delete().await {
                    report.fail(format!("{}: cannot clear away {name}: {error:#}", workload.name));
                }
            }
        }
    }

    /// The sites are the caller's, so that it can delete them however this ends.
    async fn alternate<'s>(
        &self,
        workload: Workload,
        entrants: &mut [(&'s dyn Target, Option<Site<'s>>)],
        report: &mut Report,
    ) -> Result<()> {
        for round in 1..=self.options.runs {
            for (target, site) in entrants.iter_mut() {
                let fresh = site.is_none();
                let trial = self.trial(site.get_or_insert_with(|| Site::new(*target, workload)));
                let run = trial.run(fresh).await.context(target.name())?;
                eprintln!("{} {round}/{}, {}: {}", workload.name, self.options.runs, target.name(), progress(&run));
                report.add(workload, target.name(), run);
                if let Some(spent) = site.take_if(|_| !workload.leaves_no_trace()) {
                    spent.delete().await?;
                }
            }
        }
        Ok(())
    }

    fn trial<'t>(&'t self, site: &'t Site<'t>) -> Trial<'t> {
        let others = self.targets.iter().filter(|other| other.name() != site.target.name());
        let foreign: Vec<&str> = others.flat_map(|other| other.own_processes()).copied().collect();
        let works_for_it = |group: &&Group| !foreign.iter().any(|prefix| group.name.starts_with(prefix));
        Trial {
            site,
            receiver: &self.receiver,
            measured: self.watched.iter().filter(works_for_it).cloned().collect(),
            watched: &self.watched,
            patience: Duration::from_secs(self.options.patience.into()),
            backlog_events: self.options.events,
        }
    }
}

fn progress(run: &Run) -> String {
    run.timing.map_or("done".into(), |timing| {
        let [rate, p50, p99] = [timing.deliveries_per_second, timing.p50_ms, timing.p99_ms].map(number);
        format!("{rate} deliveries/s, p50 {p50} ms, p99 {p99} ms, {} missing", run.counts.missing)
    })
}
