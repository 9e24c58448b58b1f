//! A connection on which every delivery can be read.
//!
//! RabbitMQ passes on any bytes as a routing key or a property, and producers do use binary ids.
//! lapin takes only UTF-8 there and otherwise drops the connection, so one such event would come
//! back first, for ever, and hold up all the others. This mends each frame before lapin sees it.

mod frames;
mod valve;

use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use async_rs::traits::Reactor;
use async_rs::util::RuntimeParts;
use async_rs::{Runtime, Tokio};
use futures_util::{AsyncRead, AsyncWrite, Stream};
use lapin::tcp::AMQPUriTcpExt;
use lapin::uri::AMQPUri;
use lapin::{AsyncTcpStream, Connection, ConnectionProperties};

pub use self::valve::Valve;

pub async fn connect(node: AMQPUri, properties: ConnectionProperties, valve: Arc<Valve>) -> lapin::Result<Connection> {
    // The mending goes above any TLS, so to lapin the stream is a plain one.
    let stream = node.connect_async(&Runtime::tokio_current()).await?;
    let stream = parking_lot::Mutex::new(Some(AsyncTcpStream::Plain(Mended::new(stream, valve))));
    let once = async move |_, _| Ok(stream.lock().take().ok_or(io::Error::from(io::ErrorKind::NotConnected))?);
    let runtime = Runtime::new(RuntimeParts::new(Tokio::current(), Mending(Tokio::current())));
    Connection::connector(node, runtime, once, properties).await
}

type Socket = AsyncTcpStream<<Tokio as Reactor>::TcpStream>;

struct Mended {
    socket: Socket,
    valve: Arc<Valve>,
    /// The start of a frame whose end has not arrived.
    partial: Vec<u8>,
    mended: io::Cursor<Vec<u8>>,
}

impl Mended {
    fn new(socket: Socket, valve: Arc<Valve>) -> Self {
        Self { socket, valve, partial: Vec::new(), mended: io::Cursor::default() }
    }
}

impl AsyncRead for Mended {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        let Self { socket, valve, partial, mended } = &mut *self;
        while mended.position() == mended.get_ref().len() as u64 && ready!(valve.poll_open(context)) {
            let count = ready!(Pin::new(&mut *socket).poll_read(context, buffer))?;
            if count == 0 {
                break;
            }
            valve.count(count);
            partial.extend_from_slice(&buffer[..count]);
            mended.set_position(0);
            mended.get_mut().clear();
            frames::move_whole_frames(partial, mended.get_mut());
        }
        Poll::Ready(mended.read(buffer))
    }
}

impl AsyncWrite for Mended {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_close(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_close(context)
    }
}

/// Tokio, but for the type of its streams, which is how lapin learns the type of ours.
#[derive(Clone, Debug)]
struct Mending(Tokio);

impl Reactor for Mending {
    type TcpStream = Mended;
    type Sleep = <Tokio as Reactor>::Sleep;

    fn register<H: Read + Write + AsFd + AsRawFd + Send + 'static>(
        &self,
        socket: H,
    ) -> io::Result<impl AsyncRead + AsyncWrite + Send + Unpin + 'static> {
        self.0.register(socket)
    }

    fn sleep(&self, duration: Duration) -> Self::Sleep {
        self.0.sleep(duration)
    }

    fn interval(&self, period: Duration) -> impl Stream<Item = Instant> + Send + 'static {
        self.0.interval(period)
    }

    fn tcp_connect_addr(&self, address: SocketAddr) -> impl Future<Output = io::Result<Mended>> + Send + 'static {
        let connecting = self.0.tcp_connect_addr(address);
        async { Ok(Mended::new(AsyncTcpStream::Plain(connecting.await?), Arc::default())) }
    }
}
