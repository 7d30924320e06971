"""Compares two engines' rows, given as text with NULL empty."""

import math
import re

Rows = list[list[str]]


def same_value(left: str, right: str) -> bool:
    if left == right:
        return True
    try:
        return math.isclose(float(left), float(right), rel_tol=1e-9, abs_tol=0.01)
    except ValueError:
        # A timestamp has a T or a space before its time.
        return len({re.sub(r"(?<=\d)T(?=\d\d:)", " ", value) for value in (left, right)}) == 1


def same_in_order(left: Rows, right: Rows) -> bool:
    return all(len(a) == len(b) and all(map(same_value, a, b)) for a, b in zip(left, right))


def sort_key(row: list[str]) -> list[str]:
    return [f"{float(value):.0f}" if re.fullmatch(r"-?\d+(\.\d*)?", value) else value for value in row]


def same_rows(left: Rows, right: Rows) -> bool:
    """Any order passes, since rows may tie in the ORDER BY."""
    if len(left) != len(right):
        return False
    return same_in_order(left, right) or same_in_order(sorted(left, key=sort_key), sorted(right, key=sort_key))
