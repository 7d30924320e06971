//! Runs the SQL in the manual.
//!
//! The `sql` blocks of a page run in order in an empty folder, with `--demo` if the page mentions
//! it. A block that needs a server or a real snapshot id is fenced as `sql no_run`. One that is
//! fenced as `json file=NAME`, or likewise in another language, is first saved under that name.

use std::path::Path;

use crate::sandbox::Sandbox;

/// The page with all but its SQL blanked, so that the line of an error is the page's.
fn sql_of(page: &str) -> String {
    let mut inside = false;
    let lines = page.lines().map(|line| match line.trim().strip_prefix("```") {
        Some(language) => {
            let closes = std::mem::replace(&mut inside, language == "sql");
            if closes { ";" } else { "" }
        }
        None if inside => line,
        None => "",
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// The name and the text of each file that the page shows.
fn files_of(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").filter_map(|block| {
        let (fence, text) = block.split_once('\n')?;
        Some((fence.split_once(" file=")?.1, text))
    })
}

#[test]
fn the_sql_of_every_page_runs() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let pages = root.join("docs").read_dir().unwrap().chain(root.read_dir().unwrap());
    let (mut ran, mut failures) = (0, Vec::new());
    for path in pages
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension() == Some("md".as_ref()))
    {
        let (name, page) =
            (path.file_name().unwrap().to_str().unwrap(), std::fs::read_to_string(&path).unwrap());
        let sql = sql_of(&page);
        if sql.trim().is_empty() {
            continue;
        }
        let arguments: &[&str] =
            if page.contains("--demo") { &["--demo", "-f", name] } else { &["-f", name] };
        let sandbox = Sandbox::new();
        for (file, text) in files_of(&page) {
            sandbox.write(file, text);
        }
        let run = sandbox.write(name, sql).run(arguments);
        failures.extend((run.status != Some(0)).then_some(run.stderr));
        ran += 1;
    }
    assert!(ran > 0, "no page has SQL");
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
