//! DuckDB and Spark, each timed inside a process that is already running.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use super::REPOSITORY;
use super::servers::{Server, output, scratch};
use crate::measure::{CPU_MS, Figures, MS, Process, figures, ms_since};

pub const DUCKDB: &str = "DuckDB";

pub struct SqlEngine {
    name: &'static str,
    child: Child,
    replies: BufReader<ChildStdout>,
    worker: Process,
    _dir: TempDir,
}

impl SqlEngine {
    pub fn duckdb() -> Result<Self> {
        Self::start("duckdb", "duckdb==2.0.1")
    }

    pub fn spark() -> Result<Self> {
        Self::start("spark", "pyspark==3.5.6")
    }

    fn start(name: &'static str, package: &str) -> Result<Self> {
        let (venv, dir) = (std::env::current_exe()?.with_file_name("engines"), scratch()?);
        output(Command::new("python3").args(["-m", "venv"]).arg(&venv))?;
        output(Command::new(venv.join("bin/pip")).args(["install", "-q", package]))?;
        let mut child = Command::new(venv.join("bin/python"))
            .args([&format!("{REPOSITORY}/load-tests/engine.py"), name])
            .current_dir(&dir)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut replies = BufReader::new(child.stdout.take().context("no pipe")?);
        let worker = Process(serde_json::from_value(read_reply(&mut replies)?)?);
        Ok(Self { name, child, replies, worker, _dir: dir })
    }

    /// Gives the rows of the last statement, and what the script has cost.
    pub fn run(&mut self, script: &str) -> Result<(Value, Figures)> {
        let (cpu_before, began) = (self.worker.cpu_seconds()?, Instant::now());
        writeln!(self.child.stdin.as_mut().context("no pipe")?, "{}", Value::from(script))?;
        let rows = read_reply(&mut self.replies)?;
        let cpu_ms = (self.worker.cpu_seconds()? - cpu_before) * 1000.0;
        Ok((rows, figures([(MS, ms_since(began)), (CPU_MS, cpu_ms.round())])))
    }

    /// The cost of each of `count` runs.
    pub fn repeat(&mut self, script: &str, count: usize) -> Result<Vec<Figures>> {
        (0..count).map(|_| Ok(self.run(script)?.1)).collect()
    }

    /// Defines the views over the files of `server`.
    pub fn define_views(&mut self, server: &Server) -> Result<()> {
        self.run(&server.command(&["sql", self.name])?.0).map(drop)
    }
}

fn read_reply(replies: &mut impl BufRead) -> Result<Value> {
    let mut line = String::new();
    ensure!(replies.read_line(&mut line)? > 0, "the engine has ended");
    Ok(serde_json::from_str(&line)?)
}

impl Drop for SqlEngine {
    fn drop(&mut self) {
        // This closes its input, at whose end it stops.
        let _ = self.child.wait();
    }
}
