//! CPU and memory of groups of processes, read from Linux's `/proc`.

use std::{
    collections::BTreeMap,
    str::FromStr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use procfs::process::{Process, Stat, all_processes};
use serde::Serialize;

/// Processes that use less than this share of a core, together, are quiet.
const QUIET_CORES: f64 = 0.1;
const QUIET_NOTICE_SECONDS: u32 = 10;
const QUIET_LIMIT_SECONDS: u32 = 120;

/// A process and its descendants.
#[derive(Clone)]
pub struct Group {
    pub name: String,
    pub pid: i32,
}

impl FromStr for Group {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, pid) = text.rsplit_once('=').context("write it as NAME=PID")?;
        let pid = pid.trim().parse().context("the pid is not a number")?;
        Process::new(pid).ok().with_context(|| format!("there is no process {pid}"))?;
        Ok(Self { name: name.trim().to_lowercase(), pid })
    }
}

impl Group {
    /// The driver itself. Its descendants are not counted with it: they are the servers it started.
    pub fn driver() -> Self {
        Self { name: "driver".into(), pid: std::process::id() as i32 }
    }

    fn is_driver(&self) -> bool {
        self.pid == std::process::id() as i32
    }

    fn members<'a>(&self, all: &'a [Stat]) -> Vec<&'a Stat> {
        let mut members: Vec<&Stat> = all.iter().filter(|stat| stat.pid == self.pid).collect();
        let mut visited = 0;
        while let Some(parent) = members.get(visited).map(|stat| stat.pid).filter(|_| !self.is_driver()) {
            members.extend(all.iter().filter(|stat| stat.ppid == parent));
            visited += 1;
        }
        members
    }

    /// Includes members that have ended, whose time has passed to their parents.
    fn cpu_seconds(&self, all: &[Stat]) -> f64 {
        let ticks = |stat: &&Stat| (stat.utime + stat.stime) as f64 + (stat.cutime + stat.cstime) as f64;
        self.members(all).iter().map(ticks).sum::<f64>() / procfs::ticks_per_second() as f64
    }

    fn pids(&self, all: &[Stat]) -> Vec<i32> {
        self.members(all).iter().map(|stat| stat.pid).collect()
    }
}

fn processes() -> Result<Vec<Stat>> {
    Ok(all_processes().context("cannot read /proc")?.filter_map(|process| process.ok()?.stat().ok()).collect())
}

/// The sum of their proportional set sizes, in which memory that they share counts once.
fn memory_bytes(pids: &[i32]) -> u64 {
    let pss = |pid: &i32| {
        let rollup = Process::new(*pid).ok()?.smaps_rollup().ok()?.memory_map_rollup;
        rollup.iter().next()?.extension.map.get("Pss").copied()
    };
    pids.iter().filter_map(pss).sum()
}

/// `None` for processes whose memory this user may not read.
fn megabytes(bytes: u64) -> Option<f64> {
    (bytes > 0).then(|| bytes as f64 / 1e6)
}

/// Waits for the groups to finish their background work. Returns whether they did, within the bound.
pub async fn quiet(groups: &[Group]) -> Result<bool> {
    let total = || processes().map(|all| groups.iter().map(|group| group.cpu_seconds(&all)).sum::<f64>());
    let mut before = total()?;
    for second in 1..=QUIET_LIMIT_SECONDS {
        if second == QUIET_NOTICE_SECONDS {
            eprintln!("Waiting up to {QUIET_LIMIT_SECONDS} s for the watched processes to go quiet");
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
        let after = total()?;
        if after - std::mem::replace(&mut before, after) < QUIET_CORES {
            return Ok(true);
        }
    }
    Ok(false)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub cpu_seconds: f64,
    pub percent_of_core: f64,
    pub peak_megabytes: Option<f64>,
}

#[derive(Default)]
struct Memory {
    latest: AtomicU64,
    peak: AtomicU64,
}

impl Memory {
    /// Takes a reading, and returns the time until the next. A reading walks page tables, so a group
    /// that is dear to read is read less often.
    fn read(&self, pids: &[i32]) -> Duration {
        let began = Instant::now();
        let bytes = memory_bytes(pids);
        self.latest.store(bytes, Relaxed);
        self.peak.fetch_max(bytes, Relaxed);
        (began.elapsed() * 300).clamp(Duration::from_millis(500), Duration::from_secs(15))
    }
}

/// Follows one group's memory.
struct Gauge {
    group: Group,
    memory: Arc<Memory>,
    /// Dropping it ends the sampling thread.
    _sampling: mpsc::Sender<()>,
}

impl Gauge {
    fn start(group: Group, all: &[Stat]) -> Self {
        let memory = Arc::<Memory>::default();
        let (sampling, stopped) = mpsc::channel();
        let (pids, shared) = (group.pids(all), memory.clone());
        // The first reading is taken before the load begins.
        let mut rest = memory.read(&pids);
        thread::spawn(move || {
            while stopped.recv_timeout(rest) == Err(RecvTimeoutError::Timeout) {
                rest = shared.read(&pids);
            }
        });
        Self { group, memory, _sampling: sampling }
    }
}

/// Measures groups from its start to its finish.
pub struct Meter {
    began: Instant,
    gauges: Vec<Gauge>,
    cpu_before: Vec<f64>,
}

impl Meter {
    pub fn start(groups: impl Iterator<Item = Group>) -> Result<Self> {
        let all = processes()?;
        let gauges: Vec<Gauge> = groups.map(|group| Gauge::start(group, &all)).collect();
        let all = processes()?;
        let cpu_before = gauges.iter().map(|gauge| gauge.group.cpu_seconds(&all)).collect();
        Ok(Self { began: Instant::now(), gauges, cpu_before })
    }

    pub fn megabytes_now(&self) -> BTreeMap<String, Option<f64>> {
        self.gauges
            .iter()
            .map(|gauge| (gauge.group.name.clone(), megabytes(gauge.memory.latest.load(Relaxed))))
            .collect()
    }

    pub fn finish(self) -> Result<BTreeMap<String, Usage>> {
        let (all, seconds) = (processes()?, self.began.elapsed().as_secs_f64());
        let usage = |(Gauge { group, memory, .. }, cpu_before): (Gauge, f64)| {
            let pids = group.pids(&all);
            anyhow::ensure!(!pids.is_empty(), "{} (pid {}) is no longer running", group.name, group.pid);
            let cpu_seconds = group.cpu_seconds(&all) - cpu_before;
            let peak_megabytes = megabytes(memory.peak.load(Relaxed).max(memory_bytes(&pids)));
            Ok((group.name, Usage { cpu_seconds, percent_of_core: cpu_seconds / seconds * 100.0, peak_megabytes }))
        };
        self.gauges.into_iter().zip(self.cpu_before).map(usage).collect()
    }
}
