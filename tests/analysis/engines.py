"""The engines, each behind a small interface."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyspark
from pyspark.sql import SparkSession

import stores
from expected import Row

# No stream has this zone, so a view that depends on the session's gives wrong answers.
SESSION_ZONE = "Asia/Tokyo"
# A column to put between the others for Hive, which prints tabs in text as they are.
SEPARATOR = "|"


class DuckDB:
    name = "DuckDB"
    version = duckdb.__version__
    millis = "epoch_ms(instant)"

    def __init__(self) -> None:
        self.connection = duckdb.connect(config={"autoinstall_known_extensions": False})
        self.query(f"SET TimeZone = '{SESSION_ZONE}'")

    def query(self, script: str) -> list[Row]:
        return list(self.connection.execute(script).fetchall())

    def files_read(self, query: str) -> int:
        plan = str(self.query(f"EXPLAIN ANALYZE {query}")[0][1])
        return int(re.findall(r"Total Files Read: (\d+)", plan)[0])


class Spark:
    name = "Spark"
    millis = "unix_millis(instant)"

    def __init__(self, session: SparkSession) -> None:
        self.session = session
        self.version = session.version

    def query(self, script: str) -> list[Row]:
        results = [self.session.sql(text) for text in script.split(";") if text.strip()]
        return list(results[-1].collect())

    def files_read(self, query: str) -> int:
        frame = self.session.sql(query)
        frame.collect()
        scan = frame._jdf.queryExecution().executedPlan().collectLeaves().head()
        return int(scan.metrics().apply("numFiles").value())


@contextmanager
def spark(work: Path) -> Iterator[Spark]:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.local.dir": str(work),
        "spark.log.level": "ERROR",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.session.timeZone": SESSION_ZONE,
        "spark.sql.shuffle.partitions": "2",
        # An adaptive plan hides its scans from `files_read`.
        "spark.sql.adaptive.enabled": "false",
    }
    builder = SparkSession.builder.master("local[2]")
    for key, value in settings.items():
        builder = builder.config(key, value)
    session = builder.getOrCreate()
    try:
        yield Spark(session)
    finally:
        session.stop()


def hive(work: Path, script: str) -> list[list[str]]:
    """Runs Hive's own shell, from the jars that come with Spark, and gives the rows it prints."""
    (work / "hive.sql").write_text(script, encoding="utf-8")
    settings = {
        "datanucleus.schema.autoCreateAll": "true",
        "hive.metastore.schema.verification": "false",
        "hive.metastore.warehouse.dir": work / "warehouse",
        "hive.exec.scratchdir": work / "scratch",
        # The jars for these two do not come with Spark.
        "hive.async.log.enabled": "false",
        "hive.cbo.enable": "false",
    }
    printed = stores.run(
        "java",
        "-XX:TieredStopAtLevel=1",
        "--add-opens=java.base/java.net=ALL-UNNAMED",
        "-Dfile.encoding=UTF-8",
        "-Duser.timezone=UTC",
        f"-Djava.io.tmpdir={work}",
        f"--class-path={Path(pyspark.__file__).parent}/jars/*",
        "org.apache.hadoop.hive.cli.CliDriver",
        *(word for key, value in settings.items() for word in ("--hiveconf", f"{key}={value}")),
        *("-f", work / "hive.sql"),
    )
    return [line.split(f"\t{SEPARATOR}\t") for line in printed.split("\n")]
