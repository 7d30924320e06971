//! What rewriting data files and rewriting delete files share: which groups are worth it, and how they commit.

use std::cmp::Reverse;

use datafusion::common::plan_err;
use datafusion::error::Result;

use super::Options;
use crate::error::is_conflict;

/// Up to this many groups are rewritten at once, while their files have at most this size together.
const MAX_SMALL_GROUPS: usize = 32;
const SMALL_GROUPS_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy)]
enum JobOrder {
    AsPlanned,
    SmallestFirst,
    LargestFirst,
    FewestFirst,
    MostFirst,
}

/// Files that are rewritten together.
pub(super) trait Group {
    fn file_count(&self) -> usize;
    fn bytes(&self) -> u64;
}

/// The options that both procedures take.
pub(super) struct Policy {
    pub(super) target_size: u64,
    pub(super) min_size: u64,
    pub(super) max_size: u64,
    pub(super) max_group_size: u64,
    pub(super) rewrite_all: bool,
    pub(super) max_files: usize,
    pub(super) concurrency: usize,
    /// How many groups may be rewritten at once where they are small, and mostly wait for storage.
    max_concurrency: usize,
    min_input_files: usize,
    job_order: JobOrder,
    max_commits: usize,
    max_failed_commits: usize,
}

impl Policy {
    pub(super) fn read(options: &mut Options, default_target_size: usize) -> Result<Self> {
        let target_size =
            options.number("target-file-size-bytes", 1u64..)?.unwrap_or(default_target_size as u64);
        let min_size =
            options.number("min-file-size-bytes", 0u64..)?.unwrap_or(target_size / 4 * 3);
        let max_size = options
            .number("max-file-size-bytes", 1u64..)?
            .unwrap_or((target_size as f64 * 1.8) as u64);
        if min_size > target_size || target_size > max_size {
            return plan_err!(
                "the target file size, {target_size}, must lie between min-file-size-bytes and max-file-size-bytes"
            );
        }
        let orders = [
            ("none", JobOrder::AsPlanned),
            ("bytes-asc", JobOrder::SmallestFirst),
            ("bytes-desc", JobOrder::LargestFirst),
            ("files-asc", JobOrder::FewestFirst),
            ("files-desc", JobOrder::MostFirst),
        ];
        let partial = options.flag("partial-progress.enabled", false)?;
        let max_commits = options.number("partial-progress.max-commits", 1..)?.unwrap_or(10);
        let max_failed_commits =
            options.number("partial-progress.max-failed-commits", 0..)?.unwrap_or(max_commits);
        let concurrency = options.number("max-concurrent-file-group-rewrites", 1..)?;
        Ok(Self {
            target_size,
            min_size,
            max_size,
            max_group_size: options.number("max-file-group-size-bytes", 1..)?.unwrap_or(100 << 30),
            rewrite_all: options.flag("rewrite-all", false)?,
            max_files: options.number("max-files-to-rewrite", 1..)?.unwrap_or(usize::MAX),
            concurrency: concurrency.unwrap_or(5),
            max_concurrency: concurrency.unwrap_or(MAX_SMALL_GROUPS),
            min_input_files: options.number("min-input-files", 1..)?.unwrap_or(5),
            job_order: options.choice("rewrite-job-order", &orders)?.unwrap_or(JobOrder::AsPlanned),
            max_commits: if partial { max_commits } else { 1 },
            max_failed_commits: if partial { max_failed_commits } else { 0 },
        })
    }

    /// How many of these groups to rewrite at once.
    pub(super) fn at_once(&self, groups: &[impl Group]) -> usize {
        let largest = groups.iter().map(Group::bytes).max().unwrap_or(0);
        let small = ((SMALL_GROUPS_BYTES / largest.max(1)) as usize).min(self.max_concurrency);
        self.concurrency.max(small).min(groups.len()).max(1)
    }

    pub(super) fn is_wrong_size(&self, bytes: u64) -> bool {
        !(self.min_size..=self.max_size).contains(&bytes)
    }

    /// Whether the number or size of a group's files is reason enough to rewrite it.
    pub(super) fn is_worth_rewriting(&self, group: &impl Group) -> bool {
        let (files, bytes) = (group.file_count(), group.bytes());
        self.rewrite_all
            || bytes > self.max_size
            || (files > 1 && (files >= self.min_input_files || bytes > self.target_size))
    }

    pub(super) fn sort<G: Group>(&self, groups: &mut [G]) {
        match self.job_order {
            JobOrder::AsPlanned => {}
            JobOrder::SmallestFirst => groups.sort_by_cached_key(G::bytes),
            JobOrder::LargestFirst => groups.sort_by_cached_key(|group| Reverse(group.bytes())),
            JobOrder::FewestFirst => groups.sort_by_key(G::file_count),
            JobOrder::MostFirst => groups.sort_by_key(|group| Reverse(group.file_count())),
        }
    }

    /// The groups of each commit.
    pub(super) fn commits<'a, G>(&self, groups: &'a [G]) -> std::slice::Chunks<'a, G> {
        groups.chunks(groups.len().div_ceil(self.max_commits).max(1))
    }

    /// With partial progress, a commit that conflicts gives `None` and is counted, until there are too many.
    pub(super) fn tolerate<T>(
        &self,
        outcome: Result<T>,
        failures: &mut usize,
    ) -> Result<Option<T>> {
        match outcome {
            Err(error) if is_conflict(&error) && *failures < self.max_failed_commits => {
                tracing::warn!(%error, "a part of the rewrite was abandoned");
                *failures += 1;
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }
}
