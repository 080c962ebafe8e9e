//! What systemd gives a service and expects of it: sockets, notifications and a watchdog.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use sd_notify::NotifyState;
use socket2::{Domain, Socket, Type};

use crate::access::{Door, Doors};
use crate::admin::Admin;
use crate::config::Error;
use crate::vital;

/// Every meter reports on the quarter hour. The kernel caps this at `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;
const STATUS_EVERY: Duration = Duration::from_secs(5);

pub struct Sockets {
    pub ingest: Vec<(TcpListener, Door)>,
    pub admin: (TcpListener, Door),
}

/// Takes the sockets that systemd passed. Call it before any thread starts, as it edits the
/// environment.
pub fn inherited() -> io::Result<Vec<TcpListener>> {
    let mut passed = listenfd::ListenFd::from_env();
    (0..passed.len()).filter_map(|index| passed.take_tcp_listener(index).transpose()).collect()
}

impl Sockets {
    /// An inherited socket serves the door with its port, or else `listen`. Doors left over bind.
    pub fn open(doors: &Doors, inherited: Vec<TcpListener>) -> Result<Self, Error> {
        let all: Vec<_> = doors.ingest.iter().chain([&doors.admin]).collect();
        let mut sockets: Vec<Vec<TcpListener>> = all.iter().map(|_| Vec::new()).collect();
        for socket in inherited {
            let address = socket.local_addr().ok();
            let same = |door: &&Door| Some(door.address) == address;
            let same_port = |door: &&Door| Some(door.address.port()) == address.map(|a| a.port());
            sockets[all.iter().position(same).or(all.iter().position(same_port)).unwrap_or(0)]
                .push(socket);
        }
        let mut ingest = Vec::new();
        for (door, mut sockets) in all.into_iter().zip(sockets) {
            let failed = |error| Error(format!("{} {}: {error}", door.setting, door.address));
            if sockets.is_empty() {
                sockets.push(bind(door.address).map_err(failed)?);
            } else if sockets.len() > 1 && door.setting == doors.admin.setting {
                return Err(failed(io::Error::other("systemd passed more than one socket for it")));
            }
            for socket in sockets {
                socket.set_nonblocking(true).map_err(failed)?;
                // Accepted sockets inherit it, which saves a call on each.
                socket2::SockRef::from(&socket).set_tcp_nodelay(true).map_err(failed)?;
                let mut door = door.clone();
                door.address = socket.local_addr().map_err(failed)?;
                door.check_exposure()?;
                ingest.push((socket, door));
            }
        }
        let admin = ingest.pop().expect("the last door");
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

/// Does nothing outside systemd.
pub fn notify(state: NotifyState) {
    // A lost message is made good by the next, or by the watchdog.
    let _ = sd_notify::notify(&[state]);
}

/// Keeps the status line current, and feeds the watchdog for as long as no worker is stalled.
pub async fn report(admin: &Admin) -> ! {
    let period =
        sd_notify::watchdog_enabled().map_or(STATUS_EVERY, |time| STATUS_EVERY.min(time / 3));
    let mut healthy = true;
    loop {
        let stalled = vital::stalled();
        if let Some(thread) = stalled.as_ref().filter(|_| healthy) {
            tracing::error!(
                thread,
                "the thread {thread} is stalled; /healthz fails and the watchdog goes unfed"
            );
        }
        healthy = stalled.is_none();
        if healthy && std::env::var_os("NOTIFY_SOCKET").is_some() {
            notify(NotifyState::Watchdog);
            notify(NotifyState::Status(&admin.status().headline()));
        }
        tokio::time::sleep(period).await;
    }
}
