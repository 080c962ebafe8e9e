//! Starts each contender afresh, and knows how to ask it what it has stored.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use crate::audit::audit;
use crate::client::Url;
use crate::fleet::{Fleet, Format};
use crate::measure::{Measured, Process};

/// One of the ten thousand in the file `tokens`.
pub const TOKEN: &str = "c0ffee00c0ffee00c0ffee00c0ffee00";

#[derive(Clone)]
pub enum Kind {
    /// With these lines of config.
    Metergate(String),
    /// metergate behind a TLS listener of its own.
    Secure,
    Ceiling,
    Victoria,
    Quest,
    Influx,
}

/// A process that is killed when dropped, in a directory that is then removed.
pub struct Daemon {
    child: Child,
    pub dir: TempDir,
}

impl Daemon {
    /// `cores` is a list for `taskset`.
    pub fn spawn(dir: TempDir, cores: &str, command: &[&str]) -> Result<Self> {
        let log = File::create(dir.path().join("log"))?;
        let mut pinned = Command::new("taskset");
        pinned
            .args(["-c", cores])
            .args(command)
            .current_dir(&dir)
            .stdout(log.try_clone()?)
            .stderr(log);
        Ok(Self { child: pinned.spawn().context("taskset")?, dir })
    }

    pub fn process(&self) -> Process {
        Process(self.child.id())
    }

    pub async fn wait_for(&mut self, url: &Url) -> Result<()> {
        for _ in 0..3000 {
            if curl(url).is_ok() {
                return Ok(());
            } else if self.child.try_wait()?.is_some() {
                break;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        bail!("it did not start: {}", fs::read_to_string(self.dir.path().join("log"))?)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Runs a command that must succeed, and gives what it printed.
pub fn output(command: &mut Command) -> Result<String> {
    printed(command.output()?)
}

fn printed(output: Output) -> Result<String> {
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// QuestDB keeps a connection open and answers in chunks, which the harness's own client cannot read.
pub fn curl(url: &Url) -> Result<String> {
    output(Command::new("curl").args(["-sf", &format!("http://{}{}", url.address, url.target)]))
}

/// A loopback address that nothing listens on.
pub fn free_url() -> Result<Url> {
    format!("http://{}/", std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?).parse()
}

/// A program that `load-tests/compare` has installed.
fn peer(name: &str) -> Result<String> {
    let dir = std::env::var("METERGATE_PEERS").context("run this through load-tests/compare")?;
    Ok(format!("{dir}/{name}"))
}

/// Beside the build and not in `/tmp`, which is often memory.
pub fn scratch() -> Result<TempDir> {
    Ok(tempfile::tempdir_in(std::env::current_exe()?.with_file_name(""))?)
}

pub struct Server {
    kind: Kind,
    pub daemon: Daemon,
    base: Url,
    pub admin: Url,
}

impl Server {
    pub async fn start(kind: &Kind, cores: &str) -> Result<Self> {
        let (dir, mut base, admin) = (scratch()?, free_url()?, free_url()?);
        let (listen, second) = (base.address.to_string(), admin.address.to_string());
        let harness = std::env::current_exe()?;
        let gateway = harness.with_file_name("metergate");
        let (command, config, ready): (&[&str], _, _) = match kind {
            Kind::Metergate(config) => (
                &[&gateway.to_string_lossy(), "serve", "--config", "config.toml"],
                format!("listen = '{listen}'\nadmin_listen = '{second}'\n{config}"),
                admin.at("/readyz"),
            ),
            Kind::Ceiling => {
                (&[&harness.to_string_lossy(), "ceiling", &listen], String::new(), base.clone())
            }
            Kind::Secure => (
                &[&gateway.to_string_lossy(), "serve", "--config", "config.toml"],
                format!(
                    "listen = '127.0.0.1:0'\nadmin_listen = '{second}'\n\
                     [[listener]]\naddress = '{listen}'\ncertificate = 'server.pem'\nkey = 'server.key'"
                ),
                admin.at("/readyz"),
            ),
            Kind::Victoria => (
                &[
                    &peer("victoria-metrics")?,
                    "-httpListenAddr",
                    &listen,
                    "-storageDataPath=data",
                    "-retentionPeriod=100y",
                ],
                String::new(),
                base.at("/health"),
            ),
            Kind::Quest => (
                &[
                    "env",
                    &format!("QDB_HTTP_NET_BIND_TO={listen}"),
                    "QDB_HTTP_MIN_ENABLED=false",
                    "QDB_PG_ENABLED=false",
                    "QDB_LINE_TCP_ENABLED=false",
                    "QDB_TELEMETRY_ENABLED=false",
                    "java",
                    "-p",
                    &peer("questdb.jar")?,
                    "-m",
                    "io.questdb/io.questdb.ServerMain",
                    "-d",
                    ".",
                ],
                String::new(),
                base.at("/ping"),
            ),
            Kind::Influx => (
                &["influxd", "-config", "config.toml"],
                format!(
                    "reporting-enabled = false\nbind-address = '{second}'\n[meta]\ndir = 'meta'\n\
                     [data]\ndir = 'data'\nwal-dir = 'wal'\nquery-log-enabled = false\n[monitor]\nstore-enabled = false\n\
                     [http]\nbind-address = '{listen}'\nlog-enabled = false\n"
                ),
                base.at("/ping"),
            ),
        };
        fs::write(dir.path().join("config.toml"), config)?;
        let tokens = (0..10_000).map(|meter| format!("{meter:032} {meter}\n"));
        fs::write(dir.path().join("tokens"), tokens.chain([TOKEN.into()]).collect::<String>())?;
        if matches!(kind, Kind::Secure) {
            let made = rcgen::generate_simple_self_signed([base.host.clone()])?;
            fs::write(dir.path().join("server.pem"), made.cert.pem())?;
            fs::write(dir.path().join("server.key"), made.signing_key.serialize_pem())?;
            base = base.trusting(&dir.path().join("server.pem"))?;
        }
        let mut daemon = Daemon::spawn(dir, cores, command)?;
        daemon.wait_for(&ready).await?;
        if matches!(kind, Kind::Influx) {
            base.at("/query?q=CREATE+DATABASE+meters").call("POST", b"").await?;
        }
        Ok(Self { kind: kind.clone(), daemon, base, admin })
    }

    pub fn url(&self, format: Format) -> Url {
        self.base.at(match (&self.kind, format) {
            (Kind::Influx | Kind::Quest | Kind::Victoria, Format::LineProtocol | Format::WideLineProtocol) => "/write?db=meters&precision=s",
            (Kind::Victoria, Format::VictoriaJson | Format::WideVictoriaJson) => "/api/v1/import",
            (Kind::Victoria, _) => "/api/v1/import/csv?format=1:label:source,2:time:custom:2006-01-02T15:04:05,3:metric:energy",
            (_, Format::Native | Format::Untidy | Format::Rejects) => "/raw-data",
            _ => "/stream?precision=s",
        })
    }

    pub fn local_root(&self) -> PathBuf {
        self.daemon.dir.path().join("data/raw")
    }

    /// Runs one of metergate's commands with this gateway's config. Gives what it printed, and the
    /// most MiB that it was seen to take.
    pub fn command(&self, args: &[&str]) -> Result<(String, f64)> {
        let mut command = Command::new(std::env::current_exe()?.with_file_name("metergate"));
        command.args(args).args(["--config", "config.toml"]).current_dir(&self.daemon.dir);
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (process, mut mib) = (Process(child.id()), 0.0);
        let output = std::thread::scope(|threads| {
            let waiting = threads.spawn(|| child.wait_with_output());
            while let Ok(peak) = process.peak_mib() {
                mib = peak;
                std::thread::sleep(Duration::from_millis(1));
            }
            waiting.join().expect("waiting does not panic")
        });
        Ok((printed(output?)?, mib))
    }

    /// Lets VictoriaMetrics merge its parts, so that its size is what it keeps for years.
    pub async fn merge(&self) -> Result<()> {
        self.base.at("/internal/force_merge").call("GET", b"").await?;
        // It merges in the background, and has no call that waits for that.
        tokio::time::sleep(Duration::from_secs(10)).await;
        Ok(())
    }

    pub async fn status(&self) -> Result<serde_json::Value> {
        self.admin.at("/api/status").json().await
    }

    /// Returns once what was acknowledged is stored. InfluxDB has synced its log by then.
    pub async fn settle(&self) -> Result<()> {
        match self.kind {
            Kind::Metergate(_) | Kind::Secure => {
                self.admin.at("/api/flush").call("POST", b"").await.map(drop)
            }
            Kind::Victoria => {
                self.base.at("/internal/force_flush").call("GET", b"").await.map(drop)
            }
            Kind::Quest => {
                // It applies its write-ahead log to the table in the background.
                while self.quest_count("wal_tables()+WHERE+writerTxn%3CsequencerTxn")? > Some(0) {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                Ok(())
            }
            Kind::Ceiling | Kind::Influx => Ok(()),
        }
    }

    fn quest_count(&self, from: &str) -> Result<Option<u64>> {
        let answer = curl(&self.base.at(&format!("/exec?query=SELECT+count()+FROM+{from}")))?;
        Ok(serde_json::from_str::<serde_json::Value>(&answer)?["dataset"][0][0].as_u64())
    }

    /// Audits metergate's files. A peer only has to count as many rows as it acknowledged.
    pub async fn verify(&self, Measured { fleet, ledger, .. }: &Measured) -> Result<()> {
        let acknowledged = ledger.warm + ledger.acknowledged_frames();
        let stored = match self.kind {
            Kind::Ceiling => return Ok(()),
            Kind::Metergate(_) | Kind::Secure => {
                let status = self.status().await?;
                let (root, mut series) =
                    (status["stores"][0]["root"].as_str().context("no root")?, Fleet::clone(fleet));
                for suffix in fleet.format().suffixes() {
                    series.suffix = suffix;
                    audit(root, &series, ledger).await?.check()?;
                }
                return Ok(());
            }
            Kind::Victoria => {
                // Its metrics are cached for a second.
                tokio::time::sleep(Duration::from_millis(1100)).await;
                let metrics = self.base.at("/metrics").call("GET", b"").await?;
                metrics.lines().find_map(|line| {
                    let rows: u64 =
                        line.strip_prefix("vm_rows_added_to_storage_total ")?.parse().ok()?;
                    Some(rows / fleet.format().suffixes().len() as u64)
                })
            }
            Kind::Quest => self.quest_count("energy")?,
            Kind::Influx => {
                let count = self
                    .base
                    .at("/query?db=meters&q=SELECT+count(value)+FROM+energy")
                    .json()
                    .await?;
                count["results"][0]["series"][0]["values"][0][1].as_u64()
            }
        };
        ensure!(
            stored == Some(acknowledged),
            "acknowledged {acknowledged} frames and stored {stored:?}"
        );
        Ok(())
    }
}
