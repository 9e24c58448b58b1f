//! How a `setline dev` is found from any folder.
//!
//! Each one leaves a note of its data folder in the user's state folder, and holds a lock on that
//! note for as long as it lives. The note holds no secret.

use std::env;
use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use uuid::Uuid;

pub struct Dev {
    pub dir: PathBuf,
    pub url: String,
    pub key: String,
}

impl Dev {
    fn in_dir(dir: PathBuf) -> Option<Self> {
        let settings = fs::read_to_string(dir.join("env")).ok()?;
        let setting = |name| Some(settings.lines().find_map(|line| line.strip_prefix(name))?.to_owned());
        Some(Self { url: setting("SETLINE_URL=")?, key: setting("SETLINE_API_KEY=")?, dir })
    }

    /// One of the small files that it keeps with its data.
    pub fn kept(&self, name: &str) -> Option<String> {
        Some(fs::read_to_string(self.dir.join(name)).ok()?.trim().to_owned())
    }
}

fn notes() -> Option<PathBuf> {
    let chosen = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(chosen.or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("setline/dev"))
}

/// Lets the other commands find the `setline dev` whose data is in `dir`, until the file is dropped.
pub fn announce_dev(dir: &Path) -> Result<fs::File> {
    let notes = notes().context("HOME is not set")?;
    let announce = || {
        DirBuilder::new().recursive(true).mode(0o700).create(&notes)?;
        // Looking clears away the notes of those that have ended.
        running();
        let mut note = fs::File::create_new(notes.join(Uuid::now_v7().to_string()))?;
        note.lock()?;
        write!(note, "{}", dir.canonicalize()?.display())?;
        Ok::<_, std::io::Error>(note)
    };
    announce().with_context(|| format!("cannot write in {}", notes.display()))
}

pub fn running() -> Vec<Dev> {
    let entries = notes().and_then(|notes| fs::read_dir(notes).ok()).into_iter().flatten().flatten();
    entries.filter_map(|entry| dev_of(&entry.path())).collect()
}

fn dev_of(note: &Path) -> Option<Dev> {
    // An empty note is not locked yet.
    let dir = fs::read_to_string(note).ok().filter(|dir| !dir.is_empty())?;
    if fs::File::open(note).ok()?.try_lock_shared().is_ok() {
        let _ = fs::remove_file(note);
        return None;
    }
    Dev::in_dir(dir.into())
}

/// The only one that runs or, of several, the one whose data is in the nearest folder above this one.
pub fn nearest() -> Result<Dev> {
    let mut devs = running();
    let here = env::current_dir().unwrap_or_default();
    let keeps_data_in = |folder: &&Path| devs.iter().any(|dev| dev.dir.parent() == Some(*folder));
    if let Some(folder) = here.ancestors().find(keeps_data_in) {
        devs.retain(|dev| dev.dir.parent() == Some(folder));
    }
    if devs.len() > 1 {
        let choices: Vec<_> = devs.iter().map(|dev| format!("{} ({})", dev.url, dev.dir.display())).collect();
        bail!("several `setline dev` are running; set SETLINE_URL to one of {}", choices.join(", "));
    }
    devs.pop().context("set SETLINE_URL and SETLINE_API_KEY, or start `setline dev`")
}
