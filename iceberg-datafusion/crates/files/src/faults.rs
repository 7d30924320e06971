//! Saying where in a text file something is wrong.

use std::fmt;

use datafusion::common::{DataFusionError, exec_datafusion_err};

/// Counts lines that end in LF, CRLF or CR.
pub(super) struct Lines {
    pub(super) current: u64,
    after_return: bool,
}

impl Lines {
    pub(super) fn starting_at(current: u64) -> Self {
        Self { current, after_return: false }
    }

    pub(super) fn is_after_return(&self) -> bool {
        self.after_return
    }

    /// Returns how many lines ended.
    pub(super) fn pass(&mut self, bytes: &[u8]) -> u64 {
        let mut ends = memchr::memchr_iter(b'\n', bytes).count()
            - usize::from(self.after_return && bytes.starts_with(b"\n"));
        ends += memchr::memchr_iter(b'\r', bytes)
            .filter(|at| bytes.get(at + 1) != Some(&b'\n'))
            .count();
        self.after_return = bytes.last().map_or(self.after_return, |last| *last == b'\r');
        self.current += ends as u64;
        ends as u64
    }
}

pub(super) fn fault(file: &str, line: u64, message: impl fmt::Display) -> DataFusionError {
    exec_datafusion_err!("{file}, line {line}: {message}")
}

/// The start of a value, for a message.
pub(super) fn excerpt(value: &str) -> String {
    let start: String = value.chars().take(40).collect();
    if start.len() < value.len() { start + "…" } else { start }
}
