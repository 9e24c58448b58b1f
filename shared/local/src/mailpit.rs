//! A private Mailpit: an SMTP server that keeps what it is sent, and shows it on a web page and API.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::USER;
use crate::files::{self, PRIVATE};
use crate::port::{Port, free_port};
use crate::server::{Folder, Recipe, Server, acts_as_server};
use crate::tools::{self, Package};

pub struct Mailpit {
    server: Server,
    web_port: u16,
}

acts_as_server!(Mailpit);

impl Mailpit {
    /// `args` are further flags for `mailpit`, and win over the defaults.
    pub async fn start(dir: impl AsRef<Path>, args: &[&str]) -> Result<Self> {
        let folder = Folder::claim(dir.as_ref()).await?;
        let package = Package {
            title: "Mailpit".into(),
            program: "mailpit",
            conda: "mailpit".into(),
            apt: None,
            brew: "mailpit".into(),
        };
        let program = tools::find(&package, |found| Ok(found.join("mailpit"))).await?;
        files::make_dir(&folder.path.join("data"), PRIVATE)?;
        files::write_private(&folder.path.join("users"), &format!("{USER}:{}\n", folder.password))?;

        let recipe = Launch { program, args: args.iter().map(ToString::to_string).collect(), web: free_port()? };
        let web_port = recipe.web.number();
        Ok(Self { server: Server::start(recipe, folder, free_port()?).await?, web_port })
    }

    /// The SMTP address, with the user and password.
    pub fn url(&self) -> String {
        format!("smtp://{USER}:{}@127.0.0.1:{}", self.password(), self.port())
    }

    /// The address of the web page and API, with the user and password.
    pub fn web_url(&self) -> String {
        format!("http://{USER}:{}@127.0.0.1:{}", self.password(), self.web_port)
    }
}

struct Launch {
    program: PathBuf,
    args: Vec<String>,
    web: Port,
}

impl Recipe for Launch {
    fn name(&self) -> &'static str {
        "Mailpit"
    }

    fn command(&self, folder: &Folder, port: &Port) -> Command {
        // Mailpit refuses to both require TLS and allow a login without it.
        let requires_tls = self.args.iter().any(|arg| arg.starts_with("--smtp-require-"));
        let mut command = Command::new(&self.program);
        command.env_clear().args(["--disable-version-check", "--smtp-disable-rdns"]).args(&self.args).envs([
            ("MP_SMTP_BIND_ADDR", port.address().to_string()),
            ("MP_UI_BIND_ADDR", self.web.address().to_string()),
            ("MP_SMTP_AUTH_ALLOW_INSECURE", (!requires_tls).to_string()),
        ]);
        command.env("MP_DATABASE", folder.path.join("data/mailpit.db"));
        command.envs(["MP_SMTP_AUTH_FILE", "MP_UI_AUTH_FILE"].map(|name| (name, folder.path.join("users"))));
        command
    }

    fn is_ready(&self, _folder: &Folder, port: &Port, _pid: u32) -> bool {
        port.is_open() && self.web.is_open()
    }
}
