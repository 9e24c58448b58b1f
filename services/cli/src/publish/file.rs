//! Publishes a file: a thread reads ahead, within a budget, while batches are sent.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use indicatif::ProgressBar;
use serde_json::json;
use setline_runtime::task::stop_on_signal;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::event::Defaults;
use super::sender::{BATCH_BYTES, BATCH_EVENTS, Fate, Sender};
use super::splitter::Splitter;
use crate::input::decoded;
use crate::output::{counted, inert, print, progress_bar};

/// What an event costs to hold, beside its text.
const OVERHEAD_BYTES: usize = 256;

/// Where an event is in its file.
struct Origin {
    line: u64,
    number: u64,
    listed: bool,
    offset: u64,
    /// Its share of the memory for reading ahead.
    share: OwnedSemaphorePermit,
}

type Entries = mpsc::UnboundedReceiver<io::Result<(Origin, Fate)>>;

pub async fn publish(path: &Path, defaults: Defaults, mut sender: Sender, as_json: bool) -> Result<()> {
    let unreadable = || format!("cannot read {}", path.display());
    let (source, length): (Box<dyn Read + Send>, _) = if path == "-" {
        (Box::new(io::stdin()), None)
    } else {
        let file = File::open(path).with_context(unreadable)?;
        let length = file.metadata().ok().filter(|about| about.is_file()).map(|about| about.len());
        (Box::new(file), length)
    };
    let is_typed = path == "-" && io::stdin().is_terminal();
    let bar = if is_typed { ProgressBar::hidden() } else { progress_bar(length) };
    let mut tally = Tally { bar, as_json, published: 0, refused: 0 };
    let (key, stop) = (defaults.key.clone(), stop_on_signal()?);
    let mut entries = read_ahead(source, defaults);

    let mut has_sent = false;
    let sending = stop.run_until_cancelled(async {
        while let Some((origins, mut fates)) = next_batch(&mut entries).await.with_context(unreadable)? {
            has_sent = true;
            let settled = sender.settle(&mut fates).await;
            tally.add(&origins, &fates)?;
            let unsent = origins.iter().zip(&fates).find(|(_, fate)| matches!(fate, Fate::Unsent(_)));
            settled.with_context(|| format!("stopped at line {}", unsent.map_or(0, |(origin, _)| origin.line)))?;
        }
        Ok(())
    });
    let outcome = sending.await.unwrap_or_else(|| Err(anyhow!("interrupted")));
    tally.bar.finish_and_clear();
    if !as_json {
        print(format_args!("Published {}.", counted(tally.published, "event"))).ok();
    }
    if let Err(error) = outcome {
        let turned_down = error.downcast_ref::<crate::Failure>().is_some_and(|failure| !failure.is_transient());
        if tally.published > 0 || (has_sent && !turned_down) {
            bail!("{error:#}\nTo finish without doubling an event, send the same input with --idempotency-key {key}");
        }
        return Err(error);
    }
    ensure!(tally.refused == 0, "{} could not be published", counted(tally.refused, "event"));
    Ok(())
}

fn read_ahead(source: Box<dyn Read + Send>, defaults: Defaults) -> Entries {
    let (queue, entries) = mpsc::unbounded_channel();
    let (budget, runtime) = (Arc::new(Semaphore::new(2 * BATCH_BYTES)), Handle::current());
    // Not one of the runtime's threads, which it would wait for while standard input stays open.
    std::thread::spawn(move || {
        let mut splitter = Splitter::new(decoded(source));
        for number in 1.. {
            let Some(piece) = splitter.next().transpose() else { return };
            let entry = piece.map(|piece| {
                let json = piece.json.and_then(|json| defaults.complete(&json, number));
                let size = (json.as_ref().map_or(0, String::len) + OVERHEAD_BYTES).min(BATCH_BYTES);
                let share =
                    runtime.block_on(budget.clone().acquire_many_owned(size as u32)).expect("it is never closed");
                let origin = Origin { line: piece.line, number, listed: piece.listed, offset: piece.offset, share };
                (origin, json.map_or_else(Fate::Refused, Fate::Unsent))
            });
            let failed = entry.is_err();
            if queue.send(entry).is_err() || failed {
                return;
            }
        }
    });
    entries
}

/// Whatever is waiting, so a slow pipe's events are not held back to fill a batch.
async fn next_batch(entries: &mut Entries) -> io::Result<Option<(Vec<Origin>, Vec<Fate>)>> {
    let (mut origins, mut fates, mut bytes) = (Vec::new(), Vec::new(), 0);
    let mut next = entries.recv().await;
    while let Some((origin, fate)) = next.transpose()? {
        bytes += origin.share.num_permits();
        origins.push(origin);
        fates.push(fate);
        next = if fates.len() < BATCH_EVENTS && bytes < BATCH_BYTES { entries.try_recv().ok() } else { None };
    }
    Ok((!fates.is_empty()).then_some((origins, fates)))
}

struct Tally {
    bar: ProgressBar,
    as_json: bool,
    published: u64,
    refused: u64,
}

impl Tally {
    fn add(&mut self, origins: &[Origin], fates: &[Fate]) -> Result<()> {
        let (mut results, mut complaints) = (String::new(), String::new());
        for (Origin { line, number, listed, .. }, fate) in origins.iter().zip(fates) {
            let (name, text) = match fate {
                Fate::Unsent(_) => continue,
                Fate::Published(id) => {
                    self.published += 1;
                    ("id", id)
                }
                Fate::Refused(cause) => {
                    self.refused += 1;
                    let which = if *listed { format!(" (event {number})") } else { String::new() };
                    writeln!(complaints, "line {line}{which}: {}", inert(cause))?;
                    ("error", cause)
                }
            };
            if self.as_json {
                writeln!(results, r#"{{"line":{line},"{name}":{}}}"#, json!(inert(text)))?;
            }
        }
        if !(results.is_empty() && complaints.is_empty()) {
            let write =
                || io::stderr().write_all(complaints.as_bytes()).and(io::stdout().write_all(results.as_bytes()));
            // Unlike elsewhere, a reader that has gone is a failure: the rest of the file is not sent.
            self.bar.suspend(write).map_err(|error| anyhow!("cannot print the results: {error}"))?;
        }
        self.bar.set_message(format!("{} published", counted(self.published, "event")));
        self.bar.set_position(origins.last().map_or(0, |origin| origin.offset));
        Ok(())
    }
}
