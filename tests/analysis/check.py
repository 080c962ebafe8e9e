"""Runs the SQL of docs/analysis.md on real engines, and compares the results with Python's."""

import argparse
import csv
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import chdir
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

import data
import engines
import expected
import stores
from expected import Row

# SQL, globs and URIs each give a meaning to some of these characters.
ROOT = "o'clock; [é] ${x}"
# A file's next version on HDFS, and a hidden directory that fits the template.
HIDDEN = ["007/20130101/.raw.a.dat~1", "_old/20130101/raw.a.dat", ".old/20130101/raw.a.dat"]


def page() -> dict[str, str]:
    """The SQL under each heading."""
    sections = (stores.HERE / "../../docs/analysis.md").read_text().split("\n### ")[1:]
    return {
        text.partition("\n")[0]: re.findall(r"```sql\n(.*?)```", text, re.S)[0] for text in sections
    }


def spell(cell: object) -> str:
    if isinstance(cell, datetime):
        return str(round(cell.timestamp() * 1000))
    if isinstance(cell, Decimal):
        return f"{cell.normalize():f}"
    return "NULL" if cell is None else str(cell)


def compare(what: str, found: Iterable[Row], wanted: Iterable[Row]) -> bool:
    left, right = (Counter(tuple(map(spell, row)) for row in rows) for rows in (found, wanted))
    agree = bool(right) and left == right
    print(f"{'ok  ' if agree else 'FAIL'}  {what}: {left.total()} rows", flush=True)
    for label, rows in ("unexpected", left - right), ("missing", right - left):
        for row in list(rows)[:3]:
            print(f"      {label}: {str(row)[:400]}")
    return agree


def write_csv(name: str, header: Row, rows: Iterable[Row]) -> None:
    with open(name, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


class Case:
    """The input and its answers. It writes the recipes' CSV files to the working directory."""

    def __init__(self, readings: list[str], access_log: list[str]) -> None:
        self.inputs = {
            "raw-data": readings,
            "heat-2": data.frames(4, flags=True),
            "order": data.frames(5),
            "web": access_log,
            "clicks": data.clicks(),
        }
        # Each reader leaves out the lines of the other kind.
        mixed = "".join(data.mixed_files().values()).splitlines()
        self.raw = list(expected.frames(readings + mixed, "America/New_York"))
        log = list(expected.hits(access_log + mixed))
        clicks = list(expected.events(self.inputs["clicks"]))
        self.tables: dict[str, Sequence[expected.Frame | expected.Hit | expected.Event]] = {
            "raw": self.raw,
            "heat_2": list(expected.frames(self.inputs["heat-2"], "Europe/Madrid")),
            "order": list(expected.frames(self.inputs["order"], "America/New_York")),
            "web": log,
            "clicks": clicks,
        }
        tariffs = [("flat", Decimal("0.1428")), ("low", Decimal("0.0399"))]
        # The last meter has no customer.
        meters = sorted({frame.id for frame in self.raw})[:-1]
        customers = [
            expected.Customer(meter, f"customer {place}", *tariffs[place % 2])
            for place, meter in enumerate(meters)
        ]
        hosts = sorted({hit.host for hit in log})
        scores = {host: (61, 60, 99, 7)[place % 4] for place, host in enumerate(hosts)}
        write_csv("customers.csv", expected.Customer._fields, customers)
        write_csv("scores.csv", ("host", "score"), scores.items())
        self.recipes: dict[str, list[Row]] = {
            "Daily consumption and cost": list(expected.daily(self.raw, customers)),
            "Each user's top five categories": list(expected.top_categories(log)),
            "Hosts that fetched images and score above 60": expected.image_hosts(log, scores),
            "Orders by users who signed up in the last two weeks": expected.orders(clicks),
        }

    def columns(self, table: str, millis: str, quote: str) -> list[str]:
        names = self.tables[table][0]._fields
        return [millis if name == "instant" else f"{quote}{name}{quote}" for name in names]


def check(engine: engines.Spark | engines.DuckDB, root: str, case: Case) -> bool:
    print(f"{engine.name} {engine.version} on {root}")
    recipes = {title: sql for title, sql in page().items() if not title.startswith("Setup")}
    engine.query(stores.run(*stores.metergate(root, "sql", engine.name.lower())))
    engine.query(page()[f"Setup for {engine.name}"])
    quote = "`" if engine.name == "Spark" else '"'
    results = []
    for table, wanted in case.tables.items():
        columns = ", ".join(case.columns(table, engine.millis, quote))
        found = engine.query(f"SELECT {columns} FROM {quote}{table}{quote}")
        results.append(compare(table, found, wanted))
    for title in recipes | case.recipes:
        results.append(compare(title, engine.query(recipes[title]), case.recipes[title]))

    first = case.raw[0]
    one_day = f"FROM raw WHERE id = '{first.id}' AND day = DATE '{first.day}'"
    files = engine.files_read(f"SELECT value {one_day}")
    results.append(compare("one meter's day opens a file of each instance", [[files]], [[2]]))
    for label, rows in ("all", "FROM raw"), (f"{first.id} on {first.day}", one_day):
        count, total = engine.query(f"SELECT count(value), sum(value) {rows}")[0]
        print(f"      {label}: {count} values sum to {spell(total)}")
    return all(results)


def check_hive(work: Path, root: str, case: Case) -> bool:
    """Only the views: the recipes need MapReduce or Tez."""
    print(f"Hive on {root}")
    script = stores.run(*stores.metergate(root, "sql", "hive"))
    millis = "CAST(round(CAST(instant AS DOUBLE) * 1000) AS BIGINT)"
    for table in case.tables:
        columns = [f"'{table}'", *case.columns(table, millis, "`")]
        script += f"SELECT {f', {engines.SEPARATOR!r}, '.join(columns)} FROM `{table}`;\n"
    printed = engines.hive(work, script)
    results = []
    for table, wanted in case.tables.items():
        names = wanted[0]._fields
        found = [
            [
                Decimal(cell) if name == "value" and cell != "NULL" else cell
                for name, cell in zip(names, row[1:], strict=True)
            ]
            for row in printed
            if row[0] == table
        ]
        results.append(compare(table, found, wanted))
    return all(results)


def fill(work: Path, cluster: str, case: Case) -> tuple[str, str]:
    local, remote = work / ROOT, f"{cluster}/{ROOT}"
    hidden = dict.fromkeys(HIDDEN, "007,2013-01-01T00:00:00,1000\r\n")
    for name, text in (hidden | data.mixed_files()).items():
        (local / name).parent.mkdir(parents=True, exist_ok=True)
        (local / name).write_bytes(text.encode())
    stores.cluster(work, "dfs", "-put", local.as_uri(), "/")
    stores.fill(work / "local", str(local), case.inputs)
    stores.fill(work / "remote", remote, case.inputs)
    return str(local), remote


def read(path: str) -> list[str]:
    return Path(path).read_text(encoding="utf-8").split("\n")


def main() -> bool:
    parser = argparse.ArgumentParser(prog="tests/analysis/run", description=__doc__)
    parser.add_argument("--readings", type=read, metavar="FILE", help="lines of id,ISO time,value")
    parser.add_argument("--access-log", type=read, metavar="FILE", help="common or combined format")
    options = parser.parse_args()
    # The caller's settings could point a gateway at a real store.
    for name in [name for name in os.environ if name.startswith(("METERGATE_", "HADOOP_"))]:
        del os.environ[name]
    with TemporaryDirectory() as name, chdir(name), stores.hdfs(Path(name)) as cluster:
        work = Path(name)
        case = Case(options.readings or data.frames(1), options.access_log or data.access_log())
        local, remote = fill(work, cluster, case)
        results = [check(engines.DuckDB(), local, case)]
        with engines.spark(work) as spark:
            results.append(check(spark, remote, case))
        # Hive takes a location both as a name and as a glob, so it cannot have all of ROOT.
        stores.cluster(work, "dfs", "-mv", "/o*", "/o'clock; é")
        results.append(check_hive(work, f"{cluster}/o'clock; é", case))
    return all(results)


if __name__ == "__main__":
    sys.exit(not main())
