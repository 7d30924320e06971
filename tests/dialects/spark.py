#!/usr/bin/env python3
"""Compares Spark's dialect with the answers that Spark gave, on columns with NULLs and edge values.

usage: spark.py BINARY [--only PATTERN] [--every N] [-- ICESQL_FLAG...]
       spark.py --record

Each line of cases.sql is a query, or an expression that is computed for each row of the table in edge.sql.
Values are compared as Spark casts them to text, so their types count too. Where Spark fails, icesql must.
--record needs PySpark 3.5, and asks it about the cases that answers.jsonl lacks.
"""

import argparse
import json
import math
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
ANSWERS = HERE / "answers.jsonl"
ZONE = "America/Los_Angeles"
ROWS = 12
FAILED = {"failed": True}
FRACTION = re.compile(r"(-?\d+\.\d{10,}(?:E-?\d+)?)")

Rows = list[list[str | None]]


def cases() -> list[str]:
    lines = (line.strip() for line in (HERE / "cases.sql").read_text().splitlines())
    return list(dict.fromkeys(line for line in lines if line and not line.startswith("--")))


def recorded() -> dict[str, Any]:
    lines = ANSWERS.read_text().splitlines() if ANSWERS.exists() else []
    return dict(json.loads(line) for line in lines)


def is_query(case: str) -> bool:
    return case.startswith(("SELECT ", "WITH "))


def as_text(query: str, width: int) -> str:
    names = [f"c{index}" for index in range(width)]
    texts = ", ".join(f"CAST({name} AS STRING) AS {name}" for name in names)
    return f"SELECT {texts} FROM ({query}) AS result({', '.join(names)})"


def for_rows(expression: str, ids: list[int]) -> str:
    return as_text(f"SELECT id, {expression} FROM edge WHERE id IN ({', '.join(map(str, ids))})", 2)


def record() -> None:
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    spark = (
        builder.config("spark.driver.host", "127.0.0.1").config("spark.driver.bindAddress", "127.0.0.1").getOrCreate()
    )
    spark.sparkContext.setLogLevel("OFF")
    spark.conf.set("spark.sql.shuffle.partitions", "1")
    spark.conf.set("spark.sql.ansi.enabled", "true")
    spark.conf.set("spark.sql.session.timeZone", ZONE)
    spark.sql(f"CREATE TEMPORARY VIEW edge AS {(HERE / 'edge.sql').read_text()}")

    def ask(sql: str) -> Rows | None:
        try:
            return [list(row) for row in spark.sql(sql).collect()]
        except Exception:  # noqa: BLE001 - any failure is Spark's answer
            return None

    def answer(case: str) -> Any:
        # A case that Spark cannot even plan is a mistake in the list.
        width = len(spark.sql(case if is_query(case) else f"SELECT {case} FROM edge").columns)
        if is_query(case):
            rows = ask(as_text(case, width))
            return FAILED if rows is None else {"width": width, "rows": sorted(rows, key=str)}
        if (rows := ask(for_rows(case, list(range(ROWS))))) is not None:
            return [value for _, value in sorted(rows, key=lambda row: int(row[0] or 0))]
        each = (ask(for_rows(case, [row])) for row in range(ROWS))
        return [FAILED if rows is None else rows[0][1] for rows in each]

    known, lines = recorded(), []
    for case in cases():
        try:
            lines.append(json.dumps([case, known[case] if case in known else answer(case)], ensure_ascii=False) + "\n")
        except Exception as error:  # noqa: BLE001
            print(f"Spark refuses {case}: {str(error).strip().splitlines()[0][:160]}")
    ANSWERS.write_text("".join(lines))


def checks(case: str, answer: Any) -> Iterator[tuple[str, Rows | None]]:
    """Statements, each with its rows or None if it must fail."""
    if answer == FAILED:
        yield case, None
    elif is_query(case):
        yield as_text(case, answer["width"]), answer["rows"]
    else:
        good = [row for row in range(ROWS) if answer[row] != FAILED]
        if good:
            yield for_rows(case, good), [[str(row), answer[row]] for row in good]
        yield from ((for_rows(case, [row]), None) for row in range(ROWS) if row not in good)


def run(command: list[str], statements: list[str]) -> Iterator[Rows | str]:
    """The rows of each statement, or its error. The shell stops at one, and is then started again."""
    while statements:
        script = "".join(f"{sql};\nSELECT 1 AS `end`;\n" for sql in statements[:40])
        done = subprocess.run(
            command, input=f"SET TIME ZONE '{ZONE}';\n{script}", capture_output=True, text=True, check=False
        )
        *results, _ = done.stdout.split('{"end":1}\n')
        for result in results:
            yield [list(json.loads(line).values()) for line in result.split("\n") if line]
        if done.returncode:
            yield done.stderr.strip().split("\n")[0]
        statements = statements[len(results) + bool(done.returncode) :]


def is_same(first: str | None, second: str | None) -> bool:
    """Java and Rust may round a float's last digit differently."""
    if first is None or second is None:
        return first is second
    left, right = FRACTION.split(first), FRACTION.split(second)
    try:
        return (
            first == second or math.isclose(float(first), float(second), rel_tol=1e-12) and len(left) + len(right) > 2
        )
    except ValueError:
        pairs = enumerate(zip(left, right, strict=False))
        return len(left) == len(right) and all(
            a == b or at % 2 and math.isclose(float(a), float(b), rel_tol=1e-12) for at, (a, b) in pairs
        )


def difference(wanted: Rows | None, found: Rows | str) -> str | None:
    if isinstance(found, str):
        is_clean = wanted is None and not re.search("[Ii]nternal error|bug|panic", found)
        return None if is_clean else found
    if wanted is None:
        return f"Spark fails, here {found}"
    if len(wanted) != len(found):
        return f"Spark {wanted}, here {found}"
    pairs = zip(sorted(wanted, key=str), sorted(found, key=str), strict=True)
    return "; ".join(f"Spark {a}, here {b}" for a, b in pairs if not all(map(is_same, a, b))) or None


def main() -> int:
    if sys.argv[1:] == ["--record"]:
        record()
        return 0
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary")
    parser.add_argument("flags", nargs="*")
    parser.add_argument("--only", default="", help="only the cases that match this regular expression")
    parser.add_argument("--every", type=int, default=1, help="only each Nth of them")
    args = parser.parse_intermixed_args()
    answers, chosen = recorded(), [case for case in cases() if re.search(args.only, case)][:: args.every]
    work = [(case, *check) for case in chosen if case in answers for check in checks(case, answers[case])]
    faults = {case: "it has no recorded answer" for case in chosen if case not in answers}
    with tempfile.TemporaryDirectory() as warehouse:
        command = [args.binary, "--warehouse", warehouse, "--dialect", "spark", "--format", "jsonl", *args.flags]
        create = f"SET TIME ZONE '{ZONE}'; CREATE TABLE edge AS {(HERE / 'edge.sql').read_text()}"
        subprocess.run([*command, "-c", create], check=True)
        for (case, _, wanted), found in zip(work, run(command, [sql for _, sql, _ in work]), strict=True):
            if fault := difference(wanted, found):
                faults.setdefault(case, fault)
    for case, fault in faults.items():
        print(f"{case}\n    {fault[:400]}")
    print(f"{len(chosen) - len(faults)} of {len(chosen)} cases agree with Spark")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
