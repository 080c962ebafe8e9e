"""Seeded input, with the oddities that a table definition can get wrong."""

import json
from datetime import UTC, datetime, timedelta
from random import Random

IDS = ["007", "7", "AA:01", "zähler 1+%41", "MAC000003"]
ODD_VALUES = ["", "Null", "1.5e-3", "2E+2", "-.25", "+3.", "0.30000000000000004", "12e0"]
STATUSES = [200, 200, 200, 404, 401, 403, 407]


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
    added = ['"-"', '"10.0.0.1, ::1"', '"10.0.0.1" 0.003 "a b"', 'rt=0.1  uct="0, 1" [::1]:80 []']
    tails += [f' "-" "curl" {fields}' for fields in added]
    times = ["31/Jan/2024:23:{:02}:00 -0400", "01/Dec/2024:00:{:02}:59 +0530"]
    lines = [
        f"{random.choice(hosts)} - {random.choice(['-', '-', '007', 'u@a.example'])} "
        f"[{random.choice(times).format(random.randrange(60))}] "
        f'"GET /{random.choice(folders)}page?q=1 HTTP/1.1" {random.choice(STATUSES)} '
        f"{random.choice(['-', '0', '5000000000'])}{random.choice(tails)}"
        for _ in range(600)
    ]
    start = f"{hosts[1]} - - [{times[0].format(0)}]"
    # Java recurses for each repetition of a group, unless the pattern tells it not to.
    for text in "a" * 2000, "a" * 60000, '\\"' * 20000, "a\U0001f600" * 10000:
        lines.append(f'{start} "GET /{text} HTTP/1.1" 414 0')
        for tail in '"{}" "-"', '"-" "{}"', '"-" "-" "{}"', '"-" "-" 1 a="{}"':
            lines.append(f'{start} "GET / HTTP/1.1" 200 0 {tail.format(text)}')
    whole = f'{start} "GET / HTTP/1.1" 200 0 "-" "curl"'
    lines += [whole + tail for tail in (" 1" * 30000, ' ""' * 20000, " " + "a[]" * 20000)]
    fused = [whole + whole, f"{whole} {whole}", f'{whole} "-" 0.0{whole}', whole[:-2] + whole]
    return [*lines, *fused, f'{start} "-" 408 -', "torn - - [31/Jan"]


def mixed_files() -> dict[str, str]:
    """Stored files with both kinds of line end, as after a change of the setting."""
    frame = "mixed,2013-01-01T00:{0:02}:00,{0}"
    hit = 'mixed - - [31/Jan/2024:23:{0:02}:00 -0400] "GET / HTTP/1.1" 200 {0}'

    def text(line: str, ends: list[str]) -> str:
        return "".join(line.format(minute) + end for minute, end in enumerate(ends * 3))

    return {
        f"mixed/{name.format(instance)}": text(line, ends)
        for name, line in [("20130101/raw.{}.dat", frame), ("20240131/access.{}.log", hit)]
        for instance, ends in [("c", ["\n", "\r\n", "\r\n"]), ("d", ["\r\n", "\n", "\n"])]
    }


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
