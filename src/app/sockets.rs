//! The listening sockets, which systemd passes or the gateway binds.

use std::io;
use std::net::{SocketAddr, TcpListener};

use socket2::{Domain, Socket, Type};

use crate::config::ConfigError;
use crate::http::{ListenerPolicy, Listeners};

/// The backlog is large because all meters connect at once, on the quarter hour. The kernel caps it
/// at `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;

pub struct Sockets {
    pub ingest: Vec<(TcpListener, ListenerPolicy)>,
    pub admin: (TcpListener, ListenerPolicy),
}

/// Takes the sockets that systemd passed. Call it before any thread starts, as it edits the
/// environment.
pub fn inherited() -> io::Result<Vec<TcpListener>> {
    let mut passed = listenfd::ListenFd::from_env();
    (0..passed.len()).filter_map(|index| passed.take_tcp_listener(index).transpose()).collect()
}

impl Sockets {
    /// Gives each inherited socket to the listener with the same address, or else the same port, or
    /// else to `listen`. A listener that gets no socket binds its own.
    pub fn open(listeners: &Listeners, inherited: Vec<TcpListener>) -> Result<Self, ConfigError> {
        let all: Vec<_> = listeners.ingest.iter().chain([&listeners.admin]).collect();
        let mut sockets: Vec<Vec<TcpListener>> = all.iter().map(|_| Vec::new()).collect();
        for socket in inherited {
            let address = socket.local_addr().ok();
            let same = |policy: &&ListenerPolicy| Some(policy.address) == address;
            let same_port =
                |policy: &&ListenerPolicy| Some(policy.address.port()) == address.map(|a| a.port());
            sockets[all.iter().position(same).or(all.iter().position(same_port)).unwrap_or(0)]
                .push(socket);
        }
        let mut ingest = Vec::new();
        for (policy, mut sockets) in all.into_iter().zip(sockets) {
            let failed =
                |error| ConfigError(format!("{} {}: {error}", policy.setting, policy.address));
            if sockets.is_empty() {
                sockets.push(bind(policy.address).map_err(failed)?);
            } else if sockets.len() > 1 && policy.setting == listeners.admin.setting {
                return Err(failed(io::Error::other("systemd passed more than one socket for it")));
            }
            for socket in sockets {
                socket.set_nonblocking(true).map_err(failed)?;
                // Accepted sockets inherit `TCP_NODELAY`, which saves a system call on each.
                socket2::SockRef::from(&socket).set_tcp_nodelay(true).map_err(failed)?;
                let mut policy = policy.clone();
                policy.address = socket.local_addr().map_err(failed)?;
                policy.check_exposure()?;
                ingest.push((socket, policy));
            }
        }
        let admin = ingest.pop().expect("the admin listener is last");
        Ok(Self { ingest, admin })
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}
