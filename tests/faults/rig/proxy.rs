//! A network that can fail, between Setline and one of its servers.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

/// What befalls the connections that were opened since the last [`Proxy::mend`].
#[derive(Clone, Default)]
struct Fate {
    silenced: CancellationToken,
    closed: CancellationToken,
}

pub struct Proxy {
    /// The server's URL, by way of this proxy.
    pub url: String,
    fate: Arc<Mutex<Fate>>,
    _server: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn before(server_url: &str) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let mut url = reqwest::Url::parse(server_url).unwrap();
        let server_port = url.port().unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();

        let fate = Arc::<Mutex<Fate>>::default();
        let current = fate.clone();
        let server = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(carry(client, server_port, current.lock().unwrap().clone()));
            }
        });
        Self { url: url.into(), fate, _server: AbortOnDropHandle::new(server) }
    }

    /// Connections stay open and carry nothing, new ones too.
    pub fn silence(&self) {
        self.fate.lock().unwrap().silenced.cancel();
    }

    /// Connections are closed, new ones too.
    pub fn close(&self) {
        self.fate.lock().unwrap().closed.cancel();
    }

    /// New connections work. The silent ones stay silent for ever.
    pub fn mend(&self) {
        *self.fate.lock().unwrap() = Fate::default();
    }
}

async fn carry(mut client: TcpStream, server_port: u16, fate: Fate) -> std::io::Result<()> {
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, server_port)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::select! {
        biased;
        () = fate.closed.cancelled() => Ok(()),
        () = fate.silenced.cancelled() => std::future::pending().await,
        carried = copy_bidirectional(&mut client, &mut server) => carried.map(drop),
    }
}
