//! The results, and their medians.

mod chart;
mod markdown;

use std::fs;

use anyhow::{Context, Result};
use serde::{Serialize, Serializer};

use crate::{
    options::Options,
    tally::Counts,
    target::{Setline, Svix},
    trial::Run,
    workload::{SPREAD, Workload},
};

#[derive(Default, Serialize)]
pub struct Report {
    /// The machine and the settings.
    pub conditions: Vec<String>,
    pub notes: Vec<String>,
    failures: Vec<String>,
    results: Vec<Series>,
}

/// The runs of one workload on one target.
#[derive(Serialize)]
struct Series {
    #[serde(serialize_with = "by_name")]
    workload: Workload,
    target: &'static str,
    runs: Vec<Run>,
}

impl Report {
    pub fn add(&mut self, workload: Workload, target: &'static str, run: Run) {
        match self.results.iter_mut().find(|series| series.is(workload.name, target)) {
            Some(series) => series.runs.push(run),
            None => self.results.push(Series { workload, target, runs: vec![run] }),
        }
    }

    pub fn fail(&mut self, failure: String) {
        eprintln!("error: {failure}");
        self.failures.push(failure);
    }

    /// Whether every workload ran, and every accepted event reached the right channels.
    pub fn is_sound(&self) -> bool {
        let mut totals = self.results.iter().map(Series::totals);
        self.failures.is_empty() && totals.all(|counts| counts.missing == 0 && counts.misrouted == 0)
    }

    pub fn write(&self, options: &Options) -> Result<()> {
        print!("{}", markdown::render(self));
        let files =
            [(&options.json, serde_json::to_string_pretty(self)? + "\n"), (&options.chart, chart::render(self))];
        for (path, content) in files {
            if let Some(path) = path {
                fs::write(path, content).with_context(|| format!("cannot write {path:?}"))?;
            }
        }
        Ok(())
    }

    fn find(&self, workload: &str, target: &str) -> Option<&Series> {
        self.results.iter().find(|series| series.is(workload, target))
    }

    /// What Svix did that one of Setline's series is compared with.
    fn peer_of(&self, series: &Series) -> Option<&Series> {
        let workload = if series.workload.stands_for_spread() { SPREAD.name } else { series.workload.name };
        self.find(workload, Svix::NAME).filter(|_| series.target == Setline::NAME)
    }
}

impl Series {
    fn is(&self, workload: &str, target: &str) -> bool {
        self.workload.name == workload && self.target == target
    }

    /// A figure of each run that has it, in rising order.
    fn sorted(&self, figure: impl Fn(&Run) -> Option<f64>) -> Vec<f64> {
        let mut values: Vec<f64> = self.runs.iter().filter_map(figure).filter(|value| value.is_finite()).collect();
        values.sort_by(f64::total_cmp);
        values
    }

    fn median(&self, figure: impl Fn(&Run) -> Option<f64>) -> Option<f64> {
        let values = self.sorted(figure);
        Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
    }

    /// Counts are summed, because a median would hide a run that lost something.
    fn totals(&self) -> Counts {
        let mut totals = Counts::default();
        self.runs.iter().for_each(|run| totals += &run.counts);
        totals
    }
}

fn rate(run: &Run) -> Option<f64> {
    Some(run.timing?.deliveries_per_second)
}

fn by_name<S: Serializer>(workload: &Workload, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(workload.name)
}

/// At least three digits, with thousands set apart.
pub fn number(value: f64) -> String {
    match value {
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => count(value.round() as u64),
    }
}

fn count(value: u64) -> String {
    if value < 1000 { value.to_string() } else { format!("{},{:03}", count(value / 1000), value % 1000) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        tally::Timing,
        workload::{BATCH, Workload},
    };

    fn run(deliveries_per_second: f64, missing: u64) -> Run {
        let timing = Timing { seconds: 10.0, deliveries_per_second, min_ms: 1.0, p50_ms: 2.0, p99_ms: 3.0 };
        Run { timing: Some(timing), counts: Counts { missing, ..Counts::default() }, ..Run::default() }
    }

    #[test]
    fn batch_is_compared_with_the_peers_spread_by_medians() {
        let mut report = Report::default();
        for rate in [400.0, 600.0] {
            report.add(SPREAD, Svix::NAME, run(rate, 0));
        }
        for rate in [90_000.0, 1.0, 6000.0] {
            report.add(Workload { name: "batch", ..BATCH }, Setline::NAME, run(rate, 0));
        }
        assert!(markdown::render(&report).contains("| Setline, batch | Svix, spread | 12.0× |"));
        assert!(chart::render(&report).contains("12.0×"));
        assert!(report.is_sound());
    }

    #[test]
    fn one_run_with_a_loss_spoils_the_report() {
        let mut report = Report::default();
        for missing in [0, 1, 0] {
            report.add(SPREAD, Setline::NAME, run(1.0, missing));
        }
        assert!(!report.is_sound());
    }
}
