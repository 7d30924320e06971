import tempfile
import unittest
from pathlib import Path

from cycles import cycle, imports


def cycle_in(files: dict[str, str]) -> set[str]:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in (
            {"lib.rs": "mod a; mod b; pub use b::{Other, Thing};", "b.rs": "use crate::a::A;"} | files
        ).items():
            (Path(folder) / name).parent.mkdir(exist_ok=True)
            (Path(folder) / name).write_text(text)
        return set(cycle(imports(Path(folder))))


class Cycles(unittest.TestCase):
    def test_every_spelling_of_an_import_counts(self) -> None:
        for name, text in [
            ("a.rs", "use crate::b::Thing;"),
            ("a.rs", "use crate::{a::x::{y, z}, b};"),
            ("a.rs", "use crate::Thing;"),
            ("a.rs", "fn f() { super::b::g() }"),
            ("a/inner.rs", "use super::super::b;"),
        ]:
            self.assertEqual(cycle_in({name: text}), {"a", "b"}, text)

    def test_comments_strings_and_inner_modules_do_not(self) -> None:
        for name, text in [
            ("a.rs", '/// See [crate::b].\nconst S: &str = "crate::b";'),
            ("a/inner.rs", "use super::b;"),
            ("a.rs", "use crate::{a::{b}};"),
        ]:
            self.assertEqual(cycle_in({name: text}), set(), text)
