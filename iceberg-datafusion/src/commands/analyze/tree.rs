//! Lays out operators, one a line:
//!
//! ```text
//!  rows     time  operator
//!     2   0.1 ms  HashJoin on=(id = trip)
//!     2   0.4 ms  ├─ Scan demo.default.trips
//!                 │    files: 1 of 3, 2 after partition pruning, 1.2 KB
//!    40   0.3 ms  └─ Scan demo.default.stops
//! ```

use datafusion::physical_plan::ExecutionPlan;

use super::operator::Operator;

const WIDTH: usize = 100;
/// What the columns of rows and time take, up to a hundred billion rows.
const FIGURES: usize = 27;
/// The lines of a deeper operator lose their start, so that there is room for its name.
const MAX_INDENT: usize = 36;
/// Operators that only pass batches from thread to thread.
const PLUMBING: [&str; 5] = [
    "CoalesceBatchesExec",
    "CoalescePartitionsExec",
    "CooperativeExec",
    "DetachedExec",
    "RepartitionExec",
];

pub(super) fn draw(root: &dyn ExecutionPlan) -> String {
    let mut lines = vec![["rows".to_owned(), "time".to_owned(), "operator".to_owned()]];
    // Each operator with what stands before its own line, and before those below it.
    let mut pending = vec![(root, String::new(), String::new())];
    while let Some((node, lead, indent)) = pending.pop() {
        let children = node.children();
        if let [only] = children[..]
            && PLUMBING.contains(&node.name())
            && node.fetch().is_none()
        {
            pending.push((only.as_ref(), lead, indent));
            continue;
        }
        let Operator { rows, time, title, notes } = Operator::of(node);
        lines.push([rows, time, shortened(&lead) + &title]);
        let bar = if children.is_empty() { "  " } else { "│ " };
        let margin = shortened(&(indent.clone() + bar));
        for note in notes {
            let room = WIDTH - FIGURES - margin.chars().count();
            lines.extend(
                wrapped(&note, room)
                    .into_iter()
                    .map(|part| [String::new(), String::new(), margin.clone() + &part]),
            );
        }
        for (from_last, child) in children.into_iter().rev().enumerate() {
            let (branch, below) =
                if from_last == 0 { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            pending.push((child.as_ref(), indent.clone() + branch, indent.clone() + below));
        }
    }
    let width =
        |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    let (rows_width, time_width) = (width(0), width(1));
    lines
        .iter()
        .map(|[rows, time, text]| {
            cut(&format!("{rows:>rows_width$}  {time:>time_width$}  {text}")) + "\n"
        })
        .collect()
}

fn shortened(indent: &str) -> String {
    match indent.chars().count().saturating_sub(MAX_INDENT) {
        0 => indent.to_owned(),
        excess => std::iter::once('…').chain(indent.chars().skip(excess + 1)).collect(),
    }
}

/// Breaks a note between its parts, so that no figure is cut off.
fn wrapped(note: &str, room: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for part in note.split_inclusive(", ") {
        match lines.last_mut() {
            Some(line) if line.chars().count() + part.chars().count() <= room => {
                line.push_str(part)
            }
            Some(_) => lines.push(format!("  {part}")),
            None => lines.push(part.to_owned()),
        }
    }
    lines
}

fn cut(line: &str) -> String {
    let line = line.trim_end().replace(char::is_control, " ");
    if line.chars().count() <= WIDTH {
        line
    } else {
        line.chars().take(WIDTH - 1).chain(['…']).collect()
    }
}
