//! The folder where `setline dev` keeps its data and keys.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result};
use setline_local::{kept_secret, write_private};
use setline_signing::{MasterKey, generate_token};

/// Makes the folder if need be. No other `setline dev` can have it until the file is dropped.
pub fn claim(dir: &Path) -> Result<File> {
    let open_lock = || {
        if !dir.exists() {
            DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
            // It holds keys, and is usually inside someone's project.
            fs::write(dir.join(".gitignore"), "*\n")?;
        }
        File::create(dir.join("dev.lock"))
    };
    let lock = open_lock().with_context(|| format!("cannot keep data in {}; choose another --dir", dir.display()))?;
    lock.try_lock().ok().with_context(|| format!("{} is in use by another `setline dev`", dir.display()))?;
    Ok(lock)
}

pub fn master_key(dir: &Path) -> Result<String> {
    kept_secret(&dir.join("master-key"), MasterKey::generate)
}

pub fn owner_key(dir: &Path) -> Result<String> {
    kept_secret(&dir.join("owner-key"), || format!("sl_{}", generate_token()))
}

/// Tells scripts and the other commands how to reach this run.
pub fn describe(dir: &Path, url: &str, api_key: &str, database_url: &str, amqp_url: &str) -> Result<()> {
    write_private(&dir.join("env"), &format!("SETLINE_URL={url}\nSETLINE_API_KEY={api_key}\n"))?;
    write_private(&dir.join("database-url"), database_url)?;
    write_private(&dir.join("amqp-url"), amqp_url)
}
