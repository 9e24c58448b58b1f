//! Private installs from conda-forge.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::unistd::Uid;

use crate::files::{self, PASSABLE, ROOT_STORE};
use crate::run::run;
use crate::tools::{self, Package};

const INSTALLERS: [&str; 4] = ["micromamba", "mamba", "conda", "pixi"];

/// Where pixi puts an environment named `server` in its home. The others are told to do the same.
const ENVIRONMENT: &str = "envs/server";

/// An environment holds its own path and cannot be moved into place, so this file marks a whole one.
const COMPLETE: &str = "complete";

/// The program folders of earlier installs.
pub(crate) fn installed() -> Vec<PathBuf> {
    let homes = cache().into_iter().flat_map(|cache| tools::subfolders(&cache, ""));
    homes.filter(|home| home.join(COMPLETE).exists()).map(|home| programs(&home)).collect()
}

/// Returns the package's program folder, or `None` if this machine has no installer.
pub(crate) async fn install(package: &Package) -> Result<Option<PathBuf>> {
    let Some(installer) = find_installer() else { return Ok(None) };
    let cache = cache()?;
    files::make_dir(&cache, PASSABLE)?;
    let _turn = files::lock(&cache.join("install.lock"), Duration::MAX).await?;

    let home = cache.join(package.conda.replace(|c: char| !c.is_ascii_alphanumeric(), "-"));
    if !home.join(COMPLETE).exists() {
        eprintln!("Installing {} from conda-forge into {} with {}", package.title, home.display(), installer.display());
        files::remove_dir(&home)?;
        files::make_dir(&home, PASSABLE)?;
        run(install_command(&installer, &home, &package.conda)).await?;
        fs::write(home.join(COMPLETE), "")?;
    }
    Ok(Some(programs(&home)))
}

fn find_installer() -> Option<PathBuf> {
    let folders = tools::on_this_machine();
    // After `conda init` and its like, the command is a shell function and only these lead to it.
    let hooked = ["MAMBA_EXE", "CONDA_EXE"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    INSTALLERS.iter().filter_map(|name| tools::locate(name, &folders)).chain(hooked).find(|path| path.is_file())
}

fn install_command(installer: &Path, home: &Path, specification: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    // PostgreSQL may run under another account, which must be able to read the files.
    command.args(["-c", r#"umask 022 && exec "$0" "$@""#]).arg(installer);
    if installer.ends_with("pixi") {
        command.env("PIXI_HOME", home).args(["global", "install", "--environment", "server"]);
    } else {
        command.args(["create", "--yes", "--quiet", "--override-channels", "--prefix"]).arg(home.join(ENVIRONMENT));
    }
    command.args(["--channel", "conda-forge", specification]);
    command
}

fn programs(home: &Path) -> PathBuf {
    home.join(ENVIRONMENT).join("bin")
}

fn cache() -> Result<PathBuf> {
    if Uid::effective().is_root() {
        return Ok(Path::new(ROOT_STORE).join("tools"));
    }
    let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = chosen.or_else(|| Some(env::home_dir()?.join(".cache"))).context("HOME is not set")?;
    Ok(cache.join("setline/tools"))
}
