//! `metergate serve`

use std::sync::Arc;

use anyhow::{Context, Result};
use metergate::admin::Admin;
use metergate::config::{Config, Durability};
use metergate::descriptors;
use metergate::gateway::Gateway;
use metergate::ingest::{self, Ingest, Limits, Stream};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::info;

pub fn run(config: &Config) -> Result<()> {
    let runtime = super::runtime()?;
    let outcome = runtime.block_on(serve(config));
    runtime.shutdown_background();
    outcome
}

async fn serve(config: &Config) -> Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // Unhandled, a limit on file size would kill the process instead of failing one write.
    let _file_too_large = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
    let gateway = Arc::new(Gateway::start(config, std::slice::from_ref(&config.root))?);
    let listener =
        ingest::bind(config.listen).with_context(|| format!("listen {}", config.listen))?;
    let admin_listener = tokio::net::TcpListener::bind(config.admin_listen).await;
    let admin_listener =
        admin_listener.with_context(|| format!("admin_listen {}", config.admin_listen))?;
    let (listen, admin_listen) = (listener.local_addr()?, admin_listener.local_addr()?);

    let stream =
        Stream::new(config.rules(), config.instance.as_deref(), gateway.lanes[0].log.clone());
    let ingest = Ingest::start(listener, stream, limits(config))?;
    let stopping = CancellationToken::new();
    let admin = Admin {
        gateway: gateway.clone(),
        counters: ingest.counters.clone(),
        stopping: stopping.clone(),
    };
    tokio::spawn(Arc::new(admin).serve(admin_listener));
    info!(%listen, %admin_listen, root = %config.root, pending = gateway.pending(), "ready");

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    info!("stopping");
    stopping.cancel();
    tokio::task::spawn_blocking(|| ingest.stop()).await?;
    gateway.stop(config.stop_timeout).await;
    Ok(())
}

fn limits(config: &Config) -> Limits {
    let seconds = |time: std::time::Duration| time.as_secs_f64().ceil() as u32;
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    // A thread takes a few descriptors of its own.
    let by_descriptors = descriptors::for_connections() / 64;
    Limits {
        threads: config.ingest_threads.unwrap_or(cores.min(by_descriptors).max(1)),
        max_body: config.max_body as usize,
        connections: config.max_connections.get().min(descriptors::for_connections()),
        request_seconds: seconds(config.request_timeout),
        idle_seconds: seconds(config.idle_timeout),
        wait_for_sync: config.durability == Durability::Sync,
    }
}
