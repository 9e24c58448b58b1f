//! Running other people's programs, and finding the repository's files.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use setline_local::Process;
use tokio::io::AsyncWriteExt;

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Installs the program if the machine lacks it.
pub async fn program(name: &'static str) -> PathBuf {
    let (conda, brew) = match name {
        "helm" => ("kubernetes-helm", "helm"),
        "kubectl" => ("kubernetes-client", "kubernetes-cli"),
        "kube-apiserver" | "kube-controller-manager" => ("kubernetes-server", "micromamba"),
        _ => (name, name),
    };
    setline_local::find_program(name, conda, brew).await.unwrap()
}

/// conda-forge's Prometheus comes without promtool. Debian's is unpacked privately, so that no service starts.
pub async fn promtool() -> PathBuf {
    const FIND_OR_UNPACK: &str = r#"
        command -v promtool && exit
        if [ ! -d "$1/whole" ]; then
            rm -rf "$1" && mkdir -p "$1/lists/partial" && cd "$1"
            apt="apt-get -qq -o Dir::State::Lists=lists -o Dir::State=$1 -o Dir::State::status=/dev/null -o Dir::Cache=$1"
            $apt update >&2
            $apt download promtool >&2 || $apt download prometheus >&2
            dpkg-deb --extract ./*.deb draft && mv draft whole
        fi
        echo "$1/whole/usr/bin/promtool""#;
    let folder = concat!(env!("CARGO_TARGET_TMPDIR"), "/promtool");
    let found = run(command("/bin/sh".as_ref(), &["-ec", FIND_OR_UNPACK, "sh", folder])).await;
    assert!(found.success, "promtool is needed on PATH (brew install prometheus): {}", found.stderr);
    found.stdout.trim().into()
}

/// Starts a server whose output goes to `log`.
pub fn serve(command: &mut Command, log: &Path) -> Process {
    let log = File::create(log).unwrap();
    Process::spawn(command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log)).unwrap()
}

#[derive(Debug)]
pub struct Ended {
    pub success: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.success, "{}\n{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts a failure whose complaint mentions `cause`.
    #[track_caller]
    pub fn refused(&self, cause: &str) {
        assert!(!self.success && self.stderr.contains(cause), "no failure about {cause:?}: {self:?}");
    }
}

pub async fn run(command: Command) -> Ended {
    run_with_input(command, "").await
}

pub async fn run_with_input(command: Command, input: &str) -> Ended {
    let mut command = tokio::process::Command::from(command);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
    let output = child.wait_with_output().await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ended { success: output.status.success(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

pub fn command(program: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(args);
    command
}
