//! Free ports that concurrent processes cannot pick twice.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result};

/// Below the ephemeral ranges of Linux and macOS, so no outgoing connection takes a port while its
/// server restarts.
const RANGE: Range<u16> = 20_000..32_768;

/// A loopback TCP port that [`free_port`] gives to nobody else until this is dropped.
#[derive(Debug)]
pub struct Port {
    number: u16,
    /// The UDP port of the same number is the lock: it works across users and dies with us.
    _reservation: UdpSocket,
}

pub fn free_port() -> Result<Port> {
    RANGE.into_iter().find_map(|_| reserve(rand::random_range(RANGE))).context("no loopback port is free")
}

fn reserve(number: u16) -> Option<Port> {
    let reservation = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
    TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
    Some(Port { number, _reservation: reservation })
}

impl Port {
    pub fn number(&self) -> u16 {
        self.number
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.number).into()
    }

    /// Whether something accepts connections here.
    pub fn is_open(&self) -> bool {
        TcpStream::connect_timeout(&self.address(), Duration::from_secs(1)).is_ok()
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number.fmt(f)
    }
}
