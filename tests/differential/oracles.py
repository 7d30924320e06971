"""Judges icesql's answer to a case, against DuckDB and against icesql with its optional rewrites off."""

import re
from dataclasses import dataclass, replace
from enum import Enum
from typing import Literal, Protocol

from .answers import Answer, same
from .cases import Case
from .engines import CRASHED, SETUP_FAILED, TIMED_OUT
from .tree import Role, role

CrossCheck = Literal["all", "failures", "off"]
"""Which statements also run with the optional rewrites off."""

_INTERNAL = re.compile(
    rf"^({TIMED_OUT}|{CRASHED}|{SETUP_FAILED})|internal error|bug in|panic|assertion|optimizer rule|sanitycheck"
    r"|\w+Exec\b|non-nullable|column types must match|invalid (comparison|arithmetic) operation|invariant"
    r"|physical plan does not support|\w+ \{ \w+: |__\w+_\d",
    re.IGNORECASE,
)
_ARITHMETIC = re.compile(
    r"overflow|out of range|by zero|conversion error|can't cast|cannot cast|too (large|small)", re.IGNORECASE
)
_PARTICULARS = re.compile(r"""['"`]\S*|\S*(?:\d|[(\[{.@]\w)\S*|(?<=unknown column )\S+|\n""")


class Outcome(Enum):
    RIGHT = "right"
    WRONG = "wrong"
    INTERNAL_ERROR = "internal error"
    REFUSED = "refused"
    DUCKDB_FAILED = "skipped: DuckDB failed"
    DUCKDB_INCONSISTENT = "skipped: DuckDB disagrees with itself"


FAILURES = (Outcome.WRONG, Outcome.INTERNAL_ERROR, Outcome.REFUSED)


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    kind: str = ""
    """What failures of one cause have in common."""
    answers: tuple[tuple[str, Answer], ...] = ()


class Subject(Protocol):
    def run(self, case: Case, *, rewrites: bool = True) -> Answer: ...


class Reference(Protocol):
    def run(self, case: Case, *, optimizer: bool = True) -> Answer: ...


@dataclass(frozen=True)
class Judge:
    icesql: Subject
    duckdb: Reference
    cross_check: CrossCheck

    def verdict(self, case: Case, expected: Answer) -> Verdict:
        """`expected` is DuckDB's answer."""
        if expected.error == TIMED_OUT:
            return Verdict(Outcome.DUCKDB_FAILED, TIMED_OUT, (("DuckDB", expected),))
        actual = self.icesql.run(case)
        answers = {"DuckDB": expected, "icesql": actual}
        outcome, kind = _compare(case, expected, actual)
        disputed = outcome in (Outcome.WRONG, Outcome.DUCKDB_FAILED) and actual.error is None
        if self.cross_check != "off" and (disputed or self.cross_check == "all" and outcome is Outcome.RIGHT):
            plain = answers["icesql without rewrites"] = self.icesql.run(case, rewrites=False)
            if outcome is Outcome.RIGHT:
                outcome, kind = _compare(case, expected, plain)
                kind = kind and f"without rewrites: {kind}"
            elif plain.error is None and not same(case.statement, actual, plain):
                return Verdict(Outcome.WRONG, f"rewrites change {_difference(actual, plain)}", tuple(answers.items()))
        if outcome is Outcome.WRONG and expected.error is None and not same(case.statement, expected, actual):
            for name, other in self._second_opinions(case):
                if other.error is None and not same(case.statement, expected, other):
                    answers[f"DuckDB {name}"] = other
                    return Verdict(Outcome.DUCKDB_INCONSISTENT, name, tuple(answers.items()))
        return Verdict(outcome, kind, tuple(answers.items()))

    def _second_opinions(self, case: Case) -> list[tuple[str, Answer]]:
        # An answer that depends on the order of the stored rows is not the only right one.
        backward = tuple(replace(table, rows=table.rows[::-1]) for table in case.database)
        return [
            ("without its optimizer", self.duckdb.run(case, optimizer=False)),
            ("with the rows reversed", self.duckdb.run(replace(case, database=backward))),
        ]


def _compare(case: Case, expected: Answer, actual: Answer) -> tuple[Outcome, str]:
    if actual.error is not None and _INTERNAL.search(actual.error):
        return Outcome.INTERNAL_ERROR, error_kind(actual.error)
    if expected.error is not None:
        if role(case.statement) is Role.FALLIBLE and _ARITHMETIC.search(expected.error):
            if actual.error is None:
                return Outcome.WRONG, "an answer where an error is due"
            if _ARITHMETIC.search(actual.error):
                return Outcome.RIGHT, ""
        return Outcome.DUCKDB_FAILED, error_kind(expected.error)
    if actual.error is not None:
        return Outcome.REFUSED, error_kind(actual.error)
    if same(case.statement, expected, actual):
        return Outcome.RIGHT, ""
    return Outcome.WRONG, _difference(expected, actual)


def _difference(first: Answer, second: Answer) -> str:
    if first.changed is not None:
        return "the changed table"
    if len(first.rows) != len(second.rows):
        return "the number of rows"
    return "the order of rows" if set(first.rows) == set(second.rows) else "the values"


def error_kind(message: str) -> str:
    """The first words of a message, up to the names, types and values of one statement."""
    start = _PARTICULARS.split(message)[0].split()
    return " ".join(start[:14] if len(start) > 1 else _PARTICULARS.sub("", message).split()[:7])
