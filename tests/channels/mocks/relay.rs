//! An SMTP server that answers each mail as a script says.

use std::io;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

/// From a mail and its number, counted from 1, to the server's reply.
type Script = fn(&str, usize) -> String;
type Mails = Arc<Mutex<Vec<String>>>;

pub struct Relay {
    pub url: String,
    mails: Mails,
    _server: AbortOnDropHandle<()>,
}

impl Relay {
    pub async fn accepting() -> Self {
        Self::start(|_, _| "250 queued".into()).await
    }

    pub async fn start(script: Script) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, mails) = (format!("smtp://{}", listener.local_addr().unwrap()), Mails::default());
        let kept = mails.clone();
        let server = tokio::spawn(async move {
            let mut conversations = JoinSet::new();
            loop {
                conversations.spawn(converse(listener.accept().await.unwrap().0, script, kept.clone()));
            }
        });
        Self { url, mails, _server: AbortOnDropHandle::new(server) }
    }

    /// Every mail that was offered, as it came over the wire.
    pub fn mails(&self) -> Vec<String> {
        self.mails.lock().unwrap().clone()
    }
}

async fn converse(stream: TcpStream, script: Script, mails: Mails) -> io::Result<()> {
    let (mut stream, mut reply) = (BufReader::new(stream), String::from("220 ready"));
    loop {
        stream.write_all(format!("{reply}\r\n").as_bytes()).await?;
        let expects_mail = reply.starts_with("354");
        let mut said = String::new();
        while !said.ends_with(if expects_mail { "\r\n.\r\n" } else { "\r\n" }) {
            if stream.read_line(&mut said).await? == 0 {
                return Ok(());
            }
        }
        reply = match said.trim_end() {
            _ if expects_mail => {
                let mut mails = mails.lock().unwrap();
                mails.push(said.clone());
                script(&said, mails.len())
            }
            "DATA" => "354 go on".into(),
            "QUIT" => "221 bye".into(),
            _ => "250 ok".into(),
        };
    }
}
