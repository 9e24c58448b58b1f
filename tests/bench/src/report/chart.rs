//! Deliveries a second as an SVG bar chart. It has no background, and its colours read on light and dark.

use std::fmt::Write;

use super::{Report, Series, number, rate};
use crate::target::Setline;

const WIDTH: f64 = 760.0;
const BARS_START: f64 = 84.0;
const LONGEST_BAR: f64 = 490.0;
const BAR_PITCH: f64 = 18.0;
const GAP: f64 = 12.0;
const INK: &str = "#768390";

pub fn render(report: &Report) -> String {
    let is_peer =
        |series: &Series| report.results.iter().filter_map(|s| report.peer_of(s)).any(|p| std::ptr::eq(p, series));
    let saturating = || report.results.iter().filter(|series| series.workload.saturates());
    let highest = saturating().filter_map(|series| series.median(rate)).fold(1.0, f64::max);

    let mut shapes = String::from(r#"<text x="0" y="16" font-size="15" font-weight="600">Deliveries a second</text>"#);
    let mut y = 34.0;
    for series in saturating().filter(|series| !is_peer(series)) {
        let Some(own) = series.median(rate) else { continue };
        let (x, name) = (BARS_START - 10.0, series.workload.name);
        let _ = write!(
            shapes,
            r#"{}<text x="{x}" y="{}" text-anchor="end" font-weight="600">{name}</text>"#,
            '\n',
            y + 12.0
        );
        let mut bar = |target: &str, value: f64, remark: String| {
            let (length, colour) =
                (value / highest * LONGEST_BAR, if target == Setline::NAME { "#2f81f7" } else { INK });
            let _ = write!(
                shapes,
                r#"
<rect x="{BARS_START}" y="{y}" width="{length:.1}" height="15" rx="2" fill="{colour}"/>
<text x="{:.1}" y="{}" fill="{colour}">{target} {}{remark}</text>"#,
                BARS_START + length + 6.0,
                y + 12.0,
                number(value),
            );
            y += BAR_PITCH;
        };
        match report.peer_of(series).and_then(|peer| Some((peer, peer.median(rate)?))) {
            Some((peer, theirs)) => {
                bar(series.target, own, format!(r#" <tspan font-weight="700">({}×)</tspan>"#, number(own / theirs)));
                let other_workload = (peer.workload.name != name).then(|| format!(" ({})", peer.workload.name));
                bar(peer.target, theirs, other_workload.unwrap_or_default());
            }
            None => bar(series.target, own, String::new()),
        }
        y += GAP;
    }
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" viewBox="0 0 {WIDTH} {y}" role="img" font-family="system-ui, sans-serif" font-size="13" fill="{INK}">
<title>Deliveries a second, by workload</title>
{shapes}
</svg>
"#
    )
}
