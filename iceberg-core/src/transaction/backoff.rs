//! How long, and how often, a commit waits for its turn.

use std::str::FromStr;
use std::time::{Duration, Instant};

use crate::commit::keys;
use crate::spec::TableMetadata;
use crate::{Error, Result};

/// How often in a row a catalog may report a conflict while the table stays the same.
const MAX_STALLS: u32 = 8;

pub(super) struct Backoff {
    /// Unless the table sets a number, only the timeout ends retrying: each lost race is another writer's progress.
    max_retries: Option<u32>,
    min_wait: Duration,
    max_wait: Duration,
    timeout: Duration,
    pub(super) status_checks: u32,
    pub(super) status_check_wait: Duration,
    started: Instant,
    failures: u32,
    stalls: u32,
}

impl Backoff {
    /// By the properties of `table`, or else the defaults.
    pub(super) fn new(table: Option<&TableMetadata>) -> Result<Self> {
        let millis = |key, default: u64| -> Result<Duration> {
            Ok(Duration::from_millis(property(table, key)?.unwrap_or(default).min(u32::MAX.into())))
        };
        Ok(Self {
            max_retries: property(table, keys::RETRIES)?,
            min_wait: millis(keys::RETRY_MIN_WAIT, 20)?,
            max_wait: millis(keys::RETRY_MAX_WAIT, 2_000)?,
            timeout: millis(keys::RETRY_TIMEOUT, 1_800_000)?,
            status_checks: property(table, keys::STATUS_CHECKS)?.unwrap_or(3),
            status_check_wait: millis(keys::STATUS_CHECK_WAIT, 200)?,
            started: Instant::now(),
            failures: 0,
            stalls: 0,
        })
    }

    /// The first failure only shows that the table moved on while files were being written, so it costs no wait and no retry.
    pub(super) fn pause(&self) -> Duration {
        match self.failures.checked_sub(1) {
            None => Duration::ZERO,
            Some(retries) => {
                let longest = self.min_wait.saturating_mul(2 << retries.min(20)).min(self.max_wait);
                longest.mul_f64(rand::random_range(0.25..=1.0))
            }
        }
    }

    /// Records a failed attempt, and passes its error on if it was the last.
    pub(super) fn count(&mut self, error: Error, table_changed: bool) -> Result<()> {
        self.failures += 1;
        self.stalls = if table_changed { 0 } else { self.stalls + 1 };
        let is_last = self.max_retries.is_some_and(|retries| self.failures - 1 > retries)
            || self.stalls > MAX_STALLS
            || (self.failures > 1 && self.started.elapsed() > self.timeout);
        match error {
            _ if !is_last => Ok(()),
            Error::Conflict(cause) => {
                Err(Error::Conflict(format!("{cause}; gave up after {} attempts", self.failures)))
            }
            other => Err(other),
        }
    }
}

fn property<T: FromStr>(table: Option<&TableMetadata>, key: &str) -> Result<Option<T>> {
    table.map_or(Ok(None), |table| table.property(key))
}
