#!/usr/bin/env python3
"""Fails if the top-level modules of a crate import each other in a circle: `cycles.py CRATE/src ...`."""

import argparse
import graphlib
import itertools
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

Imports = dict[str, dict[str, set[str]]]
"""For each module, the modules that it imports, each with the places that do."""

_COMMENT_OR_STRING = re.compile(r"""'\\?"'|r#".*?"#|"(?:\\.|[^"\\])*"|//[^\n]*""", re.DOTALL)
_ROOT_USE = re.compile(r"\buse\s+(?:self::|crate::)?(\w+)::([^;]+);")


def _code(file: Path) -> str:
    return _COMMENT_OR_STRING.sub("", file.read_text(encoding="utf-8"))


def _first_names(path: str) -> Iterator[str]:
    """The first name of a path, or of each path in braces: `a` and `c` of `{a::b, c::{d, e}}`."""
    depth, is_first = 0, True
    for token in re.finditer(r"\w+|[{},]", path):
        text = token[0]
        depth += (text == "{") - (text == "}")
        if is_first and text not in "{},":
            yield text
        if depth == 0:
            return
        is_first = depth == 1 and text in "{,"


def imports(source: Path) -> Imports:
    """A name that the crate's root re-exports counts for the module that it comes from."""
    root = next(file for file in (source / "lib.rs", source / "main.rs") if file.exists())
    homes = {name: name for name in re.findall(r"\bmod (\w+);", _code(root))}
    for module, names in _ROOT_USE.findall(_code(root)):
        if homes.get(module) == module:
            homes |= {name: module for name in re.findall(r"(\w+)\s*(?:[,}]|$)", names) if name not in homes}
    found: Imports = defaultdict(lambda: defaultdict(set))
    for file in sorted(set(source.rglob("*.rs")) - {root}):
        parts = [part for part in file.relative_to(source).with_suffix("").parts if part != "mod"]
        code = _code(file)
        # Inside an inline module of tests, `super` means the file itself.
        outer_code = code.split("\nmod tests {")[0]
        starts = [match.end() for match in re.finditer(r"\bcrate::", code)]
        starts += [match.end() for match in re.finditer(rf"(?<!::)\b(?:super::){{{len(parts)}}}", outer_code)]
        for name in (name for start in starts for name in _first_names(code[start:])):
            if homes.get(name, parts[0]) != parts[0]:
                found[parts[0]][homes[name]].add(f"{file.relative_to(source)} ({name})")
    return found


def cycle(found: Imports) -> list[str]:
    """Modules of which each imports the next, and the last is the first. Empty if there are none."""
    try:
        graphlib.TopologicalSorter(found).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return []


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path, nargs="+")
    failed = False
    for source in parser.parse_args().sources:
        found = imports(source)
        modules = cycle(found)
        print(f"{source}: {' -> '.join(modules) or 'no cycle'}")
        for module, imported in itertools.pairwise(modules):
            print(f"  {module} imports {imported} in {', '.join(sorted(found[module][imported]))}")
        failed |= bool(modules)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
