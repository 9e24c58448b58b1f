//! The README's shell blocks, run as they are written but for their ports.
//!
//! A build would take many minutes, so `cargo` is a stand-in that hands over the binary under test.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use setline_local::{Port, Process, Scratch, Signal, free_port};
use setline_tests::*;

use crate::{printed, repository};

const CARGO: &str = r#"#!/bin/sh -e
case "$*" in
"build "*--release*) folder=target/release ;;
"build "*) folder=target/debug ;;
"install --locked --git file://$PWD setline") folder=$(dirname "$0") ;;
*) exit 1 ;;
esac
mkdir -p "$folder"
ln -sf "$BUILT" "$folder/setline"
"#;

/// Each block must be here, so that a new one cannot go untested.
struct Readme {
    run_and_test: String,
    publish: String,
    subscribe: String,
    install: String,
    pack: String,
}

impl Readme {
    fn read() -> Self {
        let text = fs::read_to_string(repository("README.md")).unwrap();
        let blocks: Vec<_> = text.split("```").filter_map(|part| Some(part.strip_prefix("sh\n")?.to_owned())).collect();
        let [run_and_test, publish, subscribe, install, pack] = blocks.try_into().expect("five shell blocks");
        Self { run_and_test, publish, subscribe, install, pack }
    }
}

/// Someone with a copy of the repository in `checkout`, and nothing in `elsewhere`.
struct Newcomer {
    home: Scratch,
    port: Port,
}

impl Newcomer {
    fn new() -> Self {
        let newcomer = Self { home: Scratch::new().unwrap(), port: free_port().unwrap() };
        for folder in ["bin", "checkout", "elsewhere"] {
            fs::create_dir(newcomer.path(folder)).unwrap();
        }
        let copied = "cp -R Makefile Cargo.toml LICENSE *.md docs scripts \"$0\"";
        printed(Command::new("sh").args(["-c", copied]).arg(newcomer.path("checkout")).current_dir(repository(".")));
        fs::write(newcomer.path("bin/cargo"), CARGO).unwrap();
        fs::set_permissions(newcomer.path("bin/cargo"), Permissions::from_mode(0o755)).unwrap();
        newcomer
    }

    fn path(&self, path: &str) -> PathBuf {
        self.home.path().join(path)
    }

    fn shell(&self, folder: &str, script: &str) -> Command {
        let setline = setline_command(&["dev"], &Settings::new());
        let mut shell = Command::new("sh");
        let unwanted = ["CARGO_TARGET_DIR", "MAKEFLAGS", "ARGS"].map(AsRef::as_ref);
        for name in setline.get_envs().map(|(name, _)| name).chain(unwanted) {
            shell.env_remove(name);
        }
        shell.env("PATH", format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap()));
        shell.env("BUILT", setline.get_program()).env("XDG_STATE_HOME", self.path("state"));
        shell.args(["-ec", script]).current_dir(self.path(folder)).stdin(Stdio::null());
        shell
    }

    /// Types a line that starts Setline in the first terminal, and waits until it invites an event.
    async fn start(&self, folder: &str, line: &str) -> Process {
        let line = line.replace("make run", &format!("make run ARGS='--port {}'", self.port));
        let line = line.replace("setline dev", &format!("setline dev --port {}", self.port));
        let screen = File::create(self.path("screen")).unwrap();
        let mut shell = self.shell(folder, &format!("exec {line}"));
        let mut terminal = Process::spawn(shell.stdout(screen.try_clone().unwrap()).stderr(screen)).unwrap();
        eventually_within(3 * PATIENCE, "an invitation", async || {
            assert_eq!(terminal.exit_status(), None, "{}", self.screen());
            self.screen().contains("curl ").then_some(())
        })
        .await;
        terminal
    }

    fn screen(&self) -> String {
        fs::read_to_string(self.path("screen")).unwrap()
    }

    async fn sees_the_webhook(&self) {
        eventually("the webhook", async || self.screen().contains("Buy milk").then_some(())).await;
        assert_eq!(self.screen().matches("signature verified").count(), 2, "{}", self.screen());
    }
}

async fn stop(mut terminal: Process) {
    terminal.signal(Signal::SIGTERM).unwrap();
    terminal.wait(PATIENCE).await.expect("it must end");
}

#[tokio::test]
async fn the_quick_start_delivers_to_the_terminal_and_to_a_receiver() {
    let (readme, newcomer, receiver) = (Readme::read(), Newcomer::new(), Receiver::start().await);
    let (run, test) = readme.run_and_test.split_once('\n').unwrap();
    let terminal = newcomer.start("checkout", run).await;
    printed(&mut newcomer.shell("checkout", &readme.publish));
    newcomer.sees_the_webhook().await;

    let (before, after) = readme.subscribe.split_once("127.0.0.1:3000").unwrap();
    let connect = readme.publish.lines().next().unwrap();
    let script = format!("{connect}\n{before}{}{after}", receiver.address());
    let channel: serde_json::Value = serde_json::from_str(&printed(&mut newcomer.shell("checkout", &script))).unwrap();
    printed(&mut newcomer.shell("checkout", &readme.publish));
    assert_eq!(receiver.first().await.json()["data"]["title"], "Buy milk");
    verify_signatures(text(&channel["secret"]), "Setline", &receiver.requests()).await;

    // This test is a part of that command, so make only says what it would do.
    assert!(printed(newcomer.shell("checkout", test).env("MAKEFLAGS", "n")).contains("cargo test"));
    let keys_in_git = "git init --quiet && git status --porcelain .setline";
    assert_eq!(printed(&mut newcomer.shell("checkout", keys_in_git)), "");
    stop(terminal).await;
}

#[tokio::test]
async fn the_archive_has_the_manual_and_a_binary_that_delivers_with_no_checkout() {
    let (readme, newcomer) = (Readme::read(), Newcomer::new());
    let (install, dev) = readme.install.split_once('\n').unwrap();
    printed(&mut newcomer.shell("checkout", &format!("{install}\nsetline --version\n{}", readme.pack)));
    let unpack = "mv ../checkout/target/dist/* . && rm -r ../checkout ../bin/setline
        $(command -v sha256sum || echo shasum) -c *.sha256
        tar -xzf *.tar.gz";
    printed(&mut newcomer.shell("elsewhere", unpack));
    let mut entries = fs::read_dir(newcomer.path("elsewhere")).unwrap().map(|entry| entry.unwrap().path());
    let unpacked = entries.find(|path| path.is_dir()).unwrap();
    for file in ["LICENSE", "README.md", "docs/api.md", "docs/images/overview.png"] {
        assert!(unpacked.join(file).is_file(), "the archive lacks {file}");
    }

    symlink(unpacked.join("setline"), newcomer.path("bin/setline")).unwrap();
    let terminal = newcomer.start("elsewhere", dev).await;
    printed(&mut newcomer.shell("elsewhere", &readme.publish));
    newcomer.sees_the_webhook().await;

    let rival = format!("setline dev --dir second --port {}", newcomer.port);
    let refusal = newcomer.shell("elsewhere", &rival).output().unwrap();
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("choose another with --port"), "{refusal:?}");
    stop(terminal).await;
}
