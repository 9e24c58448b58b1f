//! Finding a server's programs.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::conda;

const HOMEBREW: [&str; 3] = ["/opt/homebrew", "/usr/local", "/home/linuxbrew/.linuxbrew"];

/// A server as the package managers know it.
pub(crate) struct Package {
    /// What is needed, in words.
    pub title: String,
    /// The program that shows a folder to be meant for this server.
    pub program: &'static str,
    /// A conda-forge match specification.
    pub conda: String,
    pub apt: Option<String>,
    pub brew: String,
}

/// The path of any other program, given its conda-forge package and its Homebrew formula.
pub async fn find_program(program: &'static str, conda: &str, brew: &str) -> Result<PathBuf> {
    let package = Package { title: program.into(), program, conda: conda.into(), apt: None, brew: brew.into() };
    find(&package, |found| Ok(found.join(program))).await
}

/// Gives `accept` each folder that holds the package's program, best first, until it takes one.
/// Installs the package if it takes none.
pub(crate) async fn find<T>(package: &Package, accept: impl Fn(&Path) -> Result<T>) -> Result<T> {
    let holds_program = |folder: &PathBuf| folder.join(package.program).is_file();

    // Whoever names a folder wants that version or an error, never a quiet substitute.
    if let Some(folder) = listed_in("SETLINE_TOOLS").into_iter().find(holds_program) {
        return accept(&folder)
            .with_context(|| format!("{} is needed, and SETLINE_TOOLS names {}", package.title, folder.display()));
    }

    let mut refusals = String::new();
    for folder in conda::installed().into_iter().chain(on_this_machine()).filter(holds_program) {
        match accept(&folder) {
            Ok(found) => return Ok(found),
            Err(refusal) => refusals += &format!("\nPassed over {}: {refusal:#}", folder.display()),
        }
    }
    let advice = format!("{} is needed. Install it with: {}{refusals}", package.title, install_command(package));
    match conda::install(package).await.context(advice.clone())? {
        Some(folder) => accept(&folder),
        None => bail!(advice),
    }
}

fn install_command(package: &Package) -> String {
    match &package.apt {
        Some(name) if cfg!(target_os = "linux") => format!("sudo apt-get install {name}"),
        None if cfg!(target_os = "linux") => {
            format!("brew install {} (or put micromamba on PATH)", package.brew)
        }
        _ => format!("brew install {}", package.brew),
    }
}

/// PATH, then the places where Debian and Homebrew put servers.
pub(crate) fn on_this_machine() -> Vec<PathBuf> {
    let mut folders = listed_in("PATH");
    folders.extend(subfolders(Path::new("/usr/lib/postgresql"), "").map(|version| version.join("bin")));
    folders.push("/usr/lib/rabbitmq/bin".into());
    for prefix in HOMEBREW.map(Path::new) {
        folders.extend([prefix.join("bin"), prefix.join("sbin")]);
        for formula in ["postgresql", "erlang"] {
            folders.extend(subfolders(&prefix.join("opt"), formula).map(|keg| keg.join("bin")));
        }
    }
    folders
}

pub(crate) fn locate(program: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    folders.iter().map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// The entries of `parent` whose names start with `prefix`, the highest version first.
pub(crate) fn subfolders(parent: &Path, prefix: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths.into_iter().rev()
}

fn listed_in(variable: &str) -> Vec<PathBuf> {
    let list = env::var_os(variable).unwrap_or_default();
    env::split_paths(&list).filter_map(|folder| std::path::absolute(folder).ok()).collect()
}
