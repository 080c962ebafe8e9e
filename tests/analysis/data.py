"""Seeded input, with the oddities that a table definition can get wrong."""

import json
from datetime import UTC, datetime, timedelta
from random import Random

IDS = ["007", "7", "AA:01", "zähler 1+%41", "MAC000003"]
ODD_VALUES = ["", "Null", "1.5e-3", "2E+2", "-.25", "+3.", "0.30000000000000004", "12e0"]


def frames(seed: int, flags: bool = False) -> list[str]:
    random = Random(seed)
    lines = []
    for meter in IDS:
        for day in ["2012-12-31", "2013-01-01", "2013-07-01"]:
            for hour in range(24):
                fraction = random.choice(["", "", ".25", ".125"])
                offset = random.choice(["", "", "Z", "+05:30", "-08:00"])
                plain = f"{random.uniform(0, 3):.7f}"
                value = random.choice(ODD_VALUES) if random.random() < 0.3 else plain
                flag = "," + random.choice(["", "R", "E"]) if flags else ""
                lines.append(f"{meter},{day}T{hour:02}:30:00{fraction}{offset},{value}{flag}")
    return [*lines, "torn,2013-01"]


def access_log() -> list[str]:
    random = Random(2)
    hosts = ["::1", *(f"host{number}.example" for number in range(6))]
    folders = ["images/", "images/", "news/", "shop/", "help/", "a,b/", "docs/x/", "über/", ""]
    tails = ["", ' "-" "-"', ' "http://a.example/" "Agent \\"1\\";\t\u2028(x, y)"']
    times = ["31/Jan/2024:23:{:02}:00 -0400", "01/Dec/2024:00:{:02}:59 +0530"]
    lines = [
        f"{random.choice(hosts)} - {random.choice(['-', '-', '007', 'u@a.example'])} "
        f"[{random.choice(times).format(random.randrange(60))}] "
        f'"GET /{random.choice(folders)}page?q=1 HTTP/1.1" {random.choice([200, 404])} '
        f"{random.choice(['-', '0', '5000000000'])}{random.choice(tails)}"
        for _ in range(600)
    ]
    return [*lines, f'{hosts[1]} - - [{times[0].format(0)}] "-" 408 -', "torn - - [31/Jan"]


def clicks() -> list[str]:
    random = Random(3)
    noon = datetime.now(UTC).replace(hour=12, minute=0, second=0)
    lines = []
    for user in range(40):
        # None is near the end of the two weeks, which moves if midnight passes during a run.
        age = random.choice([1, 5, 12, 15, 30])
        later = random.choices(["orderSummary", "pageView"], k=random.randrange(6))
        for place, name in enumerate(["signup", *later]):
            time = noon - timedelta(days=random.choice([0, 1]) if place else age, hours=-place)
            body = {"userId": f"{user:03}", "note": 'a,"b"\t\\'}
            lines.append(json.dumps({"h": {"ts": int(time.timestamp()), "n": name}, "b": body}))
    return lines
