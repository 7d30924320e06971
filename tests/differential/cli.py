"""The command line: runs statements on several engines at once, and reports."""

import argparse
import re
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from queue import SimpleQueue
from typing import TypeVar, get_args

from .answers import Answer
from .cases import STATEMENTS_PER_DATABASE, Case, Forms, generate
from .engines import DuckDb, Icesql
from .oracles import FAILURES, CrossCheck, Judge, Outcome, Verdict
from .shrinker import shrink
from .tree import Dialect

Task = TypeVar("Task")
Result = TypeVar("Result")
Groups = dict[tuple[Outcome, str], list[int]]
"""The numbers of the statements with each outcome and kind."""

STATEMENTS_PER_REFUSAL = 500
SHOWN_ROWS = 12


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Compares icesql with DuckDB, and with itself without optional rewrites."
    )
    parser.add_argument("binary", type=Path, help="the icesql to test")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--statements", type=int, default=1000)
    parser.add_argument(
        "--forms",
        choices=get_args(Forms),
        default="all",
        help="`basic` leaves out the function library and forms such as UNNEST in FROM, lambdas, PIVOT and ASOF JOIN",
    )
    parser.add_argument("--jobs", type=int, default=1, help="how many statements run at once")
    parser.add_argument("--replay", type=int, nargs="+", metavar="NUMBER", help="run and print only these statements")
    parser.add_argument(
        "--cross-check",
        choices=get_args(CrossCheck),
        default="all",
        help="which statements also run with optional rewrites off; `failures` are those that DuckDB does not confirm",
    )
    parser.add_argument("--shrink", type=int, default=5, metavar="N", help="how many failures to shrink and print")
    parser.add_argument("--shrink-seconds", type=float, default=60, help="the most time to spend on each")
    parser.add_argument(
        "--only", default="", metavar="REGEX", help="shrink only failures whose line in the summary matches"
    )
    parser.add_argument("--timeout", type=float, default=30, help="seconds for one statement")
    return parser.parse_args()


def _in_parallel(
    args: argparse.Namespace, work: Callable[[Judge, Task], Result], tasks: Iterable[Task]
) -> Iterator[Result]:
    """Threads are enough, since the engines are processes of their own."""
    idle: SimpleQueue[Judge] = SimpleQueue()

    def run(task: Task) -> Result:
        judge = idle.get()
        try:
            return work(judge, task)
        finally:
            idle.put(judge)

    with ExitStack() as stack:
        for _ in range(args.jobs):
            icesql = stack.enter_context(closing(Icesql(args.binary.resolve(), args.timeout)))
            idle.put(Judge(icesql, stack.enter_context(closing(DuckDb(args.timeout))), args.cross_check))
        pool = ThreadPoolExecutor(args.jobs)
        stack.callback(pool.shutdown, cancel_futures=True)
        yield from pool.map(run, tasks)


def _case(args: argparse.Namespace, judge: Judge, number: int) -> tuple[Case, Answer]:
    """A statement and DuckDB's answer. An empty answer proves little, so most of those are drawn again."""
    for attempt in range(3 if number % 4 else 1):
        case = generate(args.seed, number, attempt, args.forms)
        expected = judge.duckdb.run(case)
        if expected.error or (expected.changed if case.changed_table else expected.rows):
            break
    return case, expected


def _run(args: argparse.Namespace) -> Groups:
    def judge_all(judge: Judge, numbers: range) -> list[tuple[int, Outcome, str]]:
        verdicts = ((number, judge.verdict(*_case(args, judge, number))) for number in numbers)
        return [(number, verdict.outcome, verdict.kind) for number, verdict in verdicts]

    numbers = range(args.statements)
    batches = [numbers[start : start + STATEMENTS_PER_DATABASE] for start in numbers[::STATEMENTS_PER_DATABASE]]
    groups: Groups = defaultdict(list)
    reported = time.monotonic()
    for results in _in_parallel(args, judge_all, batches):
        for number, outcome, kind in results:
            groups[outcome, kind].append(number)
            if outcome in (Outcome.WRONG, Outcome.INTERNAL_ERROR) and len(groups[outcome, kind]) <= 3:
                print(f"statement {number}: {outcome.value}: {kind}", file=sys.stderr)
        if time.monotonic() > reported + 60:
            reported = time.monotonic()
            print(", ".join(f"{count} {outcome.value}" for outcome, count in _counts(groups).items()), file=sys.stderr)
    return groups


def _counts(groups: Groups) -> Counter[Outcome]:
    return Counter({outcome: sum(len(groups[key]) for key in groups if key[0] is outcome) for outcome in Outcome})


def _describe(args: argparse.Namespace, judge: Judge, number: int) -> tuple[Outcome, str]:
    """A statement's outcome, and a script that shows it."""
    case, expected = _case(args, judge, number)
    verdict = judge.verdict(case, expected)
    if verdict.outcome in FAILURES and args.shrink:
        case, verdict = _shrunk(judge, case, verdict, args.shrink_seconds)
    lines = [f"\n-- Seed {args.seed}, statement {number}: {verdict.outcome.value}: {verdict.kind}".rstrip(": ")]
    lines.append(case.script().rstrip())
    if (spelling := case.statement.render(Dialect.DUCKDB)) != case.statement.render(Dialect.ICESQL):
        lines.append(f"-- In DuckDB: {spelling}")
    for engine, answer in verdict.answers:
        rows = answer.lines()
        lines.append(f"-- {engine}:")
        lines += [f"--   {row[:400]}" for row in rows[:SHOWN_ROWS]]
        if len(rows) > SHOWN_ROWS:
            lines.append(f"--   and {len(rows) - SHOWN_ROWS} more")
    return verdict.outcome, "\n".join(lines)


def _shrunk(judge: Judge, case: Case, verdict: Verdict, seconds: float) -> tuple[Case, Verdict]:
    def still_fails(candidate: Case) -> bool:
        nonlocal verdict
        expected = judge.duckdb.run(candidate)
        # DuckDB is the quicker to turn down a candidate that is no longer valid.
        if expected.error is not None and (
            (before := dict(verdict.answers)["DuckDB"].error) is None or before[:20] != expected.error[:20]
        ):
            return False
        new = judge.verdict(candidate, expected)
        if new.outcome is not verdict.outcome or new.outcome is not Outcome.WRONG and new.kind != verdict.kind:
            return False
        verdict = new
        return True

    return shrink(case, still_fails, seconds), verdict


def _print_cases(args: argparse.Namespace, numbers: list[int]) -> list[Outcome]:
    outcomes = []
    for outcome, text in _in_parallel(args, lambda judge, number: _describe(args, judge, number), numbers):
        print(text, flush=True)
        outcomes.append(outcome)
    return outcomes


def _print_groups(groups: Groups) -> None:
    for outcome in Outcome:
        kinds = [(kind, numbers) for (of, kind), numbers in groups.items() if of is outcome and kind]
        for kind, numbers in sorted(kinds, key=lambda pair: -len(pair[1])):
            shown = numbers[: 30 if outcome is Outcome.WRONG else 4]
            print(f"{len(numbers):7}  {outcome.value}: {kind}  [{' '.join(map(str, shown))}]", flush=True)


def _examples(groups: Groups, pattern: str) -> list[int]:
    """Every wrong answer, since each may have its own cause, and then one statement for each kind of error."""
    return [
        number
        for outcome in FAILURES
        for (of, kind), numbers in groups.items()
        if of is outcome and re.search(pattern, f"{outcome.value}: {kind}")
        for number in (numbers if outcome is Outcome.WRONG else numbers[:1])
    ]


def main() -> int:
    args = _arguments()
    if args.replay:
        return int(any(outcome in FAILURES for outcome in _print_cases(args, args.replay)))
    started = time.monotonic()
    groups = _run(args)
    seconds = time.monotonic() - started
    _print_groups(groups)
    _print_cases(args, _examples(groups, args.only)[: args.shrink])
    counts = _counts(groups)
    print(f"\n{args.statements} statements of seed {args.seed} in {seconds:.0f} s")
    for outcome, count in counts.items():
        print(f"{count:7}  {outcome.value}")
    too_many_refused = counts[Outcome.REFUSED] * STATEMENTS_PER_REFUSAL > args.statements
    return int(
        bool(counts[Outcome.WRONG] or counts[Outcome.INTERNAL_ERROR] or too_many_refused or not counts[Outcome.RIGHT])
    )
