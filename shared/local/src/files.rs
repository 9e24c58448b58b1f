//! Folders, locks and secrets on disk.

use std::fs::{self, File, OpenOptions, Permissions, TryLockError};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use rand::distr::{Alphanumeric, SampleString};

use crate::process::poll;

/// Where root keeps what PostgreSQL's account must reach, since root's home is closed to it.
pub(crate) const ROOT_STORE: &str = "/var/lib/setline-local";

/// Others may pass through a folder with this mode, but not list it.
pub(crate) const PASSABLE: u32 = 0o711;
pub(crate) const PRIVATE: u32 = 0o700;

/// Makes the missing parts of `path`, whatever the umask. Existing folders keep their mode.
pub(crate) fn make_dir(path: &Path, mode: u32) -> Result<()> {
    let missing: Vec<&Path> = path.ancestors().take_while(|folder| !folder.exists()).collect();
    fs::create_dir_all(path).with_context(|| format!("cannot create {}", path.display()))?;
    for folder in missing {
        fs::set_permissions(folder, Permissions::from_mode(mode))?;
    }
    Ok(())
}

pub(crate) fn remove_dir(path: &Path) -> Result<()> {
    if path.exists() {
        fs::remove_dir_all(path).with_context(|| format!("cannot remove {}", path.display()))?;
    }
    Ok(())
}

/// Opens a file for appending that only we can read.
pub(crate) fn open_private(path: &Path) -> Result<File> {
    let file = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path);
    file.with_context(|| format!("cannot open {}", path.display()))
}

pub fn write_private(path: &Path, text: &str) -> Result<()> {
    let mut file = open_private(path)?;
    let written = file.set_len(0).and_then(|()| file.write_all(text.as_bytes())).and_then(|()| file.sync_all());
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// The secret kept in `path`, made on first use.
pub fn kept_secret(path: &Path, make: impl FnOnce() -> String) -> Result<String> {
    if !path.exists() {
        write_private(path, &make())?;
    }
    Ok(fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?.trim().to_owned())
}

pub(crate) fn password(path: &Path) -> Result<String> {
    kept_secret(path, || random_text(32))
}

pub(crate) fn random_text(length: usize) -> String {
    Alphanumeric.sample_string(&mut rand::rng(), length)
}

/// Locks `path` until every copy of the file is closed. `None` if it is still taken after `limit`.
pub(crate) async fn lock(path: &Path, limit: Duration) -> Result<Option<File>> {
    let file = open_private(path)?;
    let outcome = poll(limit, || match file.try_lock() {
        Err(TryLockError::WouldBlock) => None,
        outcome => Some(outcome),
    });
    let locked = outcome.await.transpose().with_context(|| format!("cannot lock {}", path.display()))?;
    Ok(locked.map(|()| file))
}
