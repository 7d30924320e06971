//! `\log`: the snapshots as a graph, newest first.

use std::cmp::Reverse;
use std::collections::HashMap;

use anstyle::AnsiColor;
use chrono::DateTime;
use iceberg_core::spec::{Operation, RefKind, Snapshot, TableMetadata};
use indicatif::HumanCount;

use crate::error::Result;
use crate::shell::Shell;
use crate::text::{self, Colors};

pub(super) fn print(shell: &mut Shell, table: &str) -> Result<()> {
    let table = shell.wait_for(async |session, _, _| Ok(session.load_table(table).await?))?;
    shell.output.write(&draw(table.metadata(), shell.output.colors()))
}

fn draw(metadata: &TableMetadata, colors: Colors) -> String {
    let mut out = String::new();
    // Each lane is a line of descent, on its way down to the snapshot that it names.
    let mut lanes: Vec<Option<i64>> = Vec::new();
    // The current snapshot's line gets the first lane, even if a branch has newer snapshots.
    let mut reserved = metadata.current_snapshot().map(|snapshot| snapshot.id());
    lanes.extend(reserved.map(Some));
    for snapshot in children_first(metadata) {
        let arriving: Vec<_> =
            (0..lanes.len()).filter(|&lane| lanes[lane] == Some(snapshot.id())).collect();
        let lane = arriving
            .first()
            .copied()
            .or_else(|| lanes.iter().position(Option::is_none))
            .unwrap_or(lanes.len());
        lanes.resize(lanes.len().max(lane + 1), None);
        let is_drawn = |lanes: &[Option<i64>], index: usize| {
            lanes[index].is_some() && (index > 0 || reserved.is_none())
        };
        if let [_, .., last] = arriving[..] {
            let joint = |index: usize| match (arriving.contains(&index), is_drawn(&lanes, index)) {
                (true, true) if index == lane => "├─",
                (true, false) if index == lane => "╭─",
                (true, _) if index == last => "╯ ",
                (true, _) => "┴─",
                (false, true) if (lane..last).contains(&index) => "│─",
                (false, false) if (lane..last).contains(&index) => "──",
                (false, true) => "│ ",
                (false, false) => "  ",
            };
            out.extend([(0..lanes.len()).map(joint).collect::<String>().trim_end(), "\n"]);
            arriving[1..].iter().for_each(|&index| lanes[index] = None);
        }
        while lanes.len() > lane + 1 && lanes.last() == Some(&None) {
            lanes.pop();
        }
        let mark = |index| match index {
            _ if index == lane => "* ",
            _ if is_drawn(&lanes, index) => "│ ",
            _ => "  ",
        };
        out.extend((0..lanes.len()).map(mark));
        out.extend([&describe(snapshot, metadata, colors), "\n"]);
        reserved = reserved.filter(|&id| id != snapshot.id());
        lanes[lane] = snapshot.parent_id().filter(|&parent| metadata.snapshot(parent).is_some());
    }
    if out.is_empty() { "The table has no snapshots yet.\n".to_owned() } else { out }
}

/// Newest first, and never a parent before its child, whatever the writers' clocks said.
fn children_first(metadata: &TableMetadata) -> Vec<&Snapshot> {
    let mut oldest_first: Vec<_> =
        metadata.snapshots().iter().map(AsRef::as_ref).collect::<Vec<&Snapshot>>();
    oldest_first.sort_by_key(|snapshot| snapshot.sequence_number());
    let mut times = HashMap::new();
    for (position, snapshot) in oldest_first.iter().enumerate() {
        let parent_time =
            snapshot.parent_id().and_then(|parent| times.get(&parent)).map(|&(time, _)| time);
        times.insert(
            snapshot.id(),
            (snapshot.timestamp_ms().max(parent_time.unwrap_or(i64::MIN)), position),
        );
    }
    oldest_first.sort_by_key(|snapshot| Reverse(times.get(&snapshot.id()).copied()));
    oldest_first
}

fn describe(snapshot: &Snapshot, metadata: &TableMetadata, colors: Colors) -> String {
    let time = DateTime::from_timestamp_millis(snapshot.timestamp_ms()).unwrap_or_default();
    let mut parts = vec![
        colors.paint(AnsiColor::Yellow.on_default(), &snapshot.id().to_string()),
        colors.dim(&time.format("%Y-%m-%d %H:%M:%SZ").to_string()),
        snapshot.operation().map_or("unknown", Operation::as_str).to_owned(),
    ];
    let changes = [
        ("added-records", "+", " rows"),
        ("deleted-records", "-", " rows"),
        ("added-position-deletes", "+", " deletes"),
        ("added-equality-deletes", "+", " equality deletes"),
    ];
    parts.extend(changes.into_iter().filter_map(|(key, sign, unit)| {
        let count = snapshot.summary_count(key).filter(|&count| count > 0)?;
        Some(format!(
            "{sign}{}{}",
            HumanCount(count),
            if count == 1 { unit.trim_end_matches('s') } else { unit }
        ))
    }));
    let refs = metadata.refs().iter().filter(|(_, target)| target.snapshot_id() == snapshot.id());
    let label = |name: &str, kind| {
        format!("{}{}", if kind == RefKind::Tag { "tag: " } else { "" }, text::escape(name))
    };
    let labels: Vec<_> = refs.map(|(name, target)| label(name, target.kind())).collect();
    if !labels.is_empty() {
        parts.push(
            colors.paint(AnsiColor::Green.on_default().bold(), &format!("({})", labels.join(", "))),
        );
    }
    parts.join(" ")
}
