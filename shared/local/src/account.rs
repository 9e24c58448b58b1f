//! Who PostgreSQL runs as, since it refuses root.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use nix::unistd::{Uid, User};

/// The user and group that PostgreSQL runs as, unless they are our own.
pub(crate) struct Account(Option<(u32, u32)>);

impl Account {
    pub fn for_data(data: &Path) -> Result<Self> {
        if !Uid::effective().is_root() {
            return Ok(Self(None));
        }
        if let Some(owned) = fs::metadata(data).ok().filter(|data| data.uid() != 0) {
            return Ok(Self(Some((owned.uid(), owned.gid()))));
        }
        let user = ["postgres", "nobody"].into_iter().find_map(|name| User::from_name(name).ok()?);
        let user = user.context("PostgreSQL cannot run as root, and there is no user named postgres or nobody")?;
        Ok(Self(Some((user.uid.as_raw(), user.gid.as_raw()))))
    }

    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", "/usr/bin:/bin").env("LC_ALL", "C").current_dir("/");
        if let Some((user, group)) = self.0 {
            command.uid(user).gid(group);
        }
        command
    }

    pub fn can_enter(&self, folder: &Path) -> bool {
        let mut shell = self.command(Path::new("/bin/sh"));
        shell.args(["-c", r#"cd "$0""#]).arg(folder).output().is_ok_and(|output| output.status.success())
    }

    pub fn give(&self, path: &Path) -> Result<()> {
        let (user, group) = self.0.unzip();
        chown(path, user, group).with_context(|| format!("cannot give {} to PostgreSQL's account", path.display()))
    }
}
