//! Temporary folders that do not outlive us.

use std::path::{Path, PathBuf};
use std::process::Child;

use anyhow::Result;

use crate::files::{PASSABLE, ROOT_STORE, make_dir, random_text};
use crate::process::{tell, watchdog};

/// A temporary folder for servers, removed when this is dropped or the process ends.
pub struct Scratch {
    path: PathBuf,
    watchdog: Child,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let path = std::env::temp_dir().join(format!("setline-{}", random_text(10)));
        make_dir(&path, PASSABLE)?;
        // If we die, the servers inside need a moment to end. Data that root had to keep elsewhere goes too.
        let script = r#"read dropped || sleep 2
            find "$1" -type l -name data -exec readlink {} \; | grep "^$2/data/[[:alnum:]]*$" | xargs rm -rf
            rm -rf "$1""#;
        let watchdog = watchdog(script).arg(&path).arg(ROOT_STORE).spawn()?;
        Ok(Self { path, watchdog })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        tell(&mut self.watchdog, "dropped");
        self.watchdog.wait().ok();
    }
}
