"""Times small merge-on-read MERGEs, one after another, beside the server's unattended maintenance.

The table starts with 100,000 rows. Each MERGE updates five random ones and inserts five. The end result is checked.
"""

import argparse
import random
import statistics
import time
from collections import Counter
from pathlib import Path

import psycopg
from served import served

ROWS = 100_000
MERGE = """MERGE INTO t USING (VALUES {}) s(id) ON t.id = s.id
    WHEN MATCHED THEN UPDATE SET n = n + 1 WHEN NOT MATCHED THEN INSERT VALUES (s.id, 1)"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--merges", type=int, default=2000)
    parser.add_argument("--every", default="1s", help="the server's --maintain-every, or off")
    parser.add_argument("--retention", type=float, help="seconds for which snapshots are kept, instead of five days")
    args = parser.parse_args()
    flags = [] if args.every == "off" else ["--maintain-every", args.every]
    properties = {"write.merge.mode": "merge-on-read"}
    if args.retention is not None:
        properties["history.expire.max-snapshot-age-ms"] = str(int(args.retention * 1000))
    listed = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
    keys, merged, times = random.Random(1), Counter[int](), []
    with served(args.binary, *flags) as (uri, _), psycopg.connect(uri, autocommit=True) as db:
        db.execute(f"CREATE TABLE t TBLPROPERTIES ({listed}) AS SELECT value AS id, 0 AS n FROM range({ROWS})")
        for new in range(ROWS, ROWS + 5 * args.merges, 5):
            ids = [*keys.sample(range(new), 5), *range(new, new + 5)]
            started = time.perf_counter()
            db.execute(MERGE.format(", ".join(f"({id})" for id in ids)))
            times.append(1000 * (time.perf_counter() - started))
            merged.update(ids)
        if db.execute("SELECT id, n FROM t WHERE n > 0 ORDER BY id").fetchall() != sorted(merged.items()):
            raise SystemExit("the table has the wrong rows")
        [(file,)] = db.execute("SELECT max(file) FROM t.metadata_log_entries").fetchall()
        files = Path(file.removeprefix("file://")).parent.glob("*")
        print(f"metadata: {sum(file.stat().st_size for file in files if file.exists()) >> 20} MiB")
    means = [statistics.mean(times[at : at + 100]) for at in range(0, len(times), 100)]
    print("mean of each hundred, in ms:", *(f"{mean:.1f}" for mean in means))
    print(f"last to first: {means[-1] / means[0]:.2f}")


if __name__ == "__main__":
    main()
