//! The report as Markdown tables.

use std::collections::BTreeSet;

use super::{Report, Series, count, number, rate};
use crate::{meter::Usage, tally::Counts, trial::Run};

type Row = Vec<String>;

pub fn render(report: &Report) -> String {
    let rows = |of: fn(&Series) -> Vec<Row>| report.results.iter().flat_map(of).collect();
    let mut sections = vec![
        list("Conditions", report.conditions.clone()),
        table(
            "Deliveries (medians)",
            2,
            &["workload", "target", "deliveries/s", "lowest to highest", "p50 ms", "p99 ms", "seconds"],
            rows(deliveries),
        ),
        table("Ratios", 2, &["this", "to this", "deliveries/s", "p50", "p99"], ratios(report)),
        table(
            "Counts (all runs together)",
            2,
            &[
                "workload",
                "target",
                "accepted",
                "shed",
                "unsent",
                "errors",
                "delivered",
                "missing",
                "duplicates",
                "misrouted",
            ],
            rows(counts),
        ),
        table(
            "Processes (medians; the highest peak)",
            3,
            &["workload", "target", "process", "CPU µs for a delivery", "% of a core", "peak MB"],
            rows(processes),
        ),
        table("Further figures (medians)", 3, &["workload", "target", "figure", "value"], rows(figures)),
    ];
    sections.extend(report.results.iter().filter_map(timeline));
    sections.extend([
        list("Publish errors", report.results.iter().flat_map(errors).collect()),
        list("Notes", report.notes.clone()),
        list("Failures", report.failures.clone()),
    ]);
    sections.concat()
}

fn p50(run: &Run) -> Option<f64> {
    Some(run.timing?.p50_ms)
}

fn p99(run: &Run) -> Option<f64> {
    Some(run.timing?.p99_ms)
}

fn deliveries(series: &Series) -> Vec<Row> {
    let rates = series.sorted(rate);
    let (Some(&lowest), Some(&highest)) = (rates.first(), rates.last()) else { return Vec::new() };
    let cells = [
        cell(series.median(rate)),
        format!("{} to {}", number(lowest), number(highest)),
        cell(series.median(p50)),
        cell(series.median(p99)),
        cell(series.median(|run| Some(run.timing?.seconds))),
    ];
    vec![row(series, cells)]
}

fn ratios(report: &Report) -> Vec<Row> {
    let label = |series: &Series| format!("{}, {}", series.target, series.workload.name);
    let mut rows = Vec::new();
    for series in report.results.iter().filter(|series| series.median(rate).is_some()) {
        let control = series.workload.control.and_then(|control| report.find(control, series.target));
        for other in report.peer_of(series).into_iter().chain(control) {
            let ratio = |figure: fn(&Run) -> Option<f64>| match (series.median(figure), other.median(figure)) {
                (Some(this), Some(that)) => format!("{}×", number(this / that)),
                _ => String::new(),
            };
            rows.push(vec![label(series), label(other), ratio(rate), ratio(p50), ratio(p99)]);
        }
    }
    rows
}

fn counts(series: &Series) -> Vec<Row> {
    let Counts { accepted, shed, unsent, errors, delivered, missing, duplicates, misrouted } = series.totals();
    let cells = [accepted, shed, unsent, errors.values().sum(), delivered, missing, duplicates, misrouted];
    if cells.iter().all(|&cell| cell == 0) { Vec::new() } else { vec![row(series, cells.map(count))] }
}

fn processes(series: &Series) -> Vec<Row> {
    let process = |name: &String| {
        let micros = |run: &Run| Some(run.processes.get(name)?.cpu_seconds * 1e6 / run.counts.delivered as f64);
        let share = |run: &Run| Some(run.processes.get(name)?.percent_of_core);
        let peak = series.sorted(|run| run.processes.get(name)?.peak_megabytes).pop();
        row(series, [name.clone(), cell(series.median(micros)), cell(series.median(share)), cell(peak)])
    };
    let total = |of: fn(&Usage) -> f64, run: &Run| run.processes.values().map(of).sum::<f64>();
    let micros = series.median(|run| Some(total(|usage| usage.cpu_seconds, run) * 1e6 / run.counts.delivered as f64));
    let share = series.median(|run| Some(total(|usage| usage.percent_of_core, run)));
    let together = row(series, ["together".into(), cell(micros), cell(share), String::new()]);
    series.runs[0].processes.keys().map(process).chain([together]).collect()
}

fn figures(series: &Series) -> Vec<Row> {
    let names: BTreeSet<&str> = series.runs.iter().flat_map(|run| run.figures.keys().copied()).collect();
    let figure = |name: &str| row(series, [name.into(), cell(series.median(|run| run.figures.get(name).copied()))]);
    names.into_iter().map(figure).collect()
}

fn timeline(series: &Series) -> Option<String> {
    let moments = &series.runs.last()?.timeline;
    let memory: Vec<String> = moments.first()?.megabytes.keys().map(|name| format!("{name} MB")).collect();
    let mut headings = vec!["seconds", "accepted/s", "shed/s", "deliveries/s", "waiting"];
    headings.extend(memory.iter().map(String::as_str));
    let mut before = (0.0, &Counts::default());
    let mut rows = Vec::new();
    for moment in moments {
        let pace =
            |of: fn(&Counts) -> u64| number((of(&moment.counts) - of(before.1)) as f64 / (moment.seconds - before.0));
        let mut cells = vec![format!("{:.0}", moment.seconds)];
        cells.extend([pace(|c| c.accepted), pace(|c| c.shed), pace(|c| c.delivered), count(moment.counts.missing)]);
        cells.extend(moment.megabytes.values().copied().map(cell));
        rows.push(cells);
        before = (moment.seconds, &moment.counts);
    }
    Some(table(&format!("{} over time, {} (last run)", series.target, series.workload.name), 0, &headings, rows))
}

fn errors(series: &Series) -> Vec<String> {
    let line = |(error, times)| format!("{}, {}: {} × `{error}`", series.target, series.workload.name, count(times));
    series.totals().errors.into_iter().map(line).collect()
}

fn row(series: &Series, cells: impl IntoIterator<Item = String>) -> Row {
    [series.workload.name.to_owned(), series.target.to_owned()].into_iter().chain(cells).collect()
}

fn cell(value: Option<f64>) -> String {
    value.map(number).unwrap_or_default()
}

/// The first `labels` columns are words, and the rest numbers.
fn table(title: &str, labels: usize, headings: &[&str], rows: Vec<Row>) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let rule: String = (0..headings.len()).map(|column| if column < labels { "---|" } else { "--:|" }).collect();
    let body: String = rows.iter().map(|row| format!("| {} |\n", row.join(" | "))).collect();
    format!("## {title}\n\n| {} |\n|{rule}\n{body}\n", headings.join(" | "))
}

fn list(title: &str, items: Vec<String>) -> String {
    if items.is_empty() { String::new() } else { format!("## {title}\n\n- {}\n\n", items.join("\n- ")) }
}
