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
        let before = self.current;
        for &byte in bytes {
            self.current += u64::from(byte == b'\r' || (byte == b'\n' && !self.after_return));
            self.after_return = byte == b'\r';
        }
        self.current - before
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
