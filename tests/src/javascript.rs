//! The scripts in `tests/node`, which check Setline with other people's libraries and data.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;

use serde_json::{Value, json};
use setline_local::Scratch;
use tokio::process::Command;
use tokio::sync::OnceCell;

use crate::receiver::Received;
use crate::servers::printed;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/node");

/// Gives a script JSON on its standard input, and returns the JSON that it prints.
pub async fn run_javascript(script: &str, input: Value) -> Value {
    static INSTALLED: OnceCell<()> = OnceCell::const_new();
    INSTALLED.get_or_init(install_packages).await;

    let scratch = Scratch::new().unwrap();
    let input_file = scratch.path().join("input.json");
    fs::write(&input_file, input.to_string()).unwrap();
    let mut node = Command::new("node");
    node.arg(script).current_dir(FOLDER).stdin(File::open(input_file).unwrap());
    serde_json::from_str(&printed(&mut node).await).unwrap()
}

/// Asserts that both signatures of each request are right for `secret`.
pub async fn verify_signatures(secret: &str, brand: &str, requests: &[Received]) {
    let describe = |request: &Received| {
        let headers: BTreeMap<_, _> =
            request.headers.keys().map(|name| (name.as_str(), request.header(name.as_str()))).collect();
        json!({"headers": headers, "body": request.text()})
    };
    let input =
        json!({"secret": secret, "brand": brand, "requests": requests.iter().map(describe).collect::<Vec<_>>()});
    assert_eq!(run_javascript("verify.mjs", input).await, requests.len());
}

async fn install_packages() {
    let manifest = Path::new(FOLDER).join("package.json");
    let installed = Path::new(FOLDER).join("node_modules/.installed.json");
    // Another test process may be at it too.
    let turn = File::open(&manifest).unwrap();
    turn.lock().unwrap();
    if fs::read(&installed).ok() != fs::read(&manifest).ok() {
        let flags = ["--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"];
        printed(Command::new("npm").arg("install").args(flags).current_dir(FOLDER)).await;
        fs::copy(manifest, installed).unwrap();
    }
}
