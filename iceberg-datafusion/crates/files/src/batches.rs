//! Gathers the records of a text file into batches, and deals with those that are bad.
//!
//! Every mode converts every record, so that `errors => 'skip'` and `errors => 'only'` agree on which are bad.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringViewArray};
use arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::{Result, plan_err};

use crate::faults::fault;
use crate::options::Options;
use crate::source::unreadable;

/// A batch ends after this many rows or bytes of text.
const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 16 << 20;

/// Takes the columns of some rows, and their number.
pub(super) type Emit<'a> = dyn FnMut(Vec<ArrayRef>, usize) -> Result<()> + 'a;

/// The option `errors`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnError {
    Stop,
    Skip,
    /// Give the bad records in place of the good ones.
    Only,
}

impl OnError {
    pub(super) fn new(options: &Options) -> Result<Self> {
        match options.text("errors")?.map(|mode| mode.to_lowercase()).as_deref() {
            None | Some("stop") => Ok(Self::Stop),
            Some("skip") => Ok(Self::Skip),
            Some("only") => Ok(Self::Only),
            Some(_) => plan_err!("errors must be 'stop', 'skip' or 'only'"),
        }
    }
}

/// A record that cannot become a row.
pub(super) struct BadRecord {
    pub(super) line: u64,
    pub(super) reason: String,
    pub(super) text: String,
}

impl BadRecord {
    /// The columns of `errors => 'only'`.
    pub(super) fn fields() -> Fields {
        let text = |name| Field::new(name, DataType::Utf8View, true);
        vec![
            text("file"),
            Field::new("line", DataType::Int64, true),
            text("reason"),
            text("record"),
        ]
        .into()
    }

    fn columns(file: &str, records: &[Self]) -> Vec<ArrayRef> {
        vec![
            Arc::new(StringViewArray::from_iter_values(records.iter().map(|_| file))),
            Arc::new(Int64Array::from_iter_values(records.iter().map(|bad| bad.line as i64))),
            Arc::new(StringViewArray::from_iter_values(records.iter().map(|bad| &bad.reason))),
            Arc::new(StringViewArray::from_iter_values(records.iter().map(|bad| &bad.text))),
        ]
    }
}

/// How the records of one file become rows.
pub(super) trait Converter {
    type Record;
    /// Fails, with the reason, if any record does not fit. Whether one fits must not depend on the others.
    fn convert(&self, records: &[Self::Record]) -> Result<Vec<ArrayRef>, String>;
    fn set_aside(&self, record: &Self::Record, reason: String) -> BadRecord;
}

pub(super) struct Batches<'a, C: Converter> {
    file: &'a str,
    on_error: OnError,
    converter: &'a C,
    emit: &'a mut Emit<'a>,
    records: Vec<C::Record>,
    bad: Vec<BadRecord>,
    bytes: usize,
}

impl<'a, C: Converter> Batches<'a, C> {
    pub(super) fn new(
        file: &'a str,
        on_error: OnError,
        converter: &'a C,
        emit: &'a mut Emit<'a>,
    ) -> Self {
        Self { file, on_error, converter, emit, records: Vec::new(), bad: Vec::new(), bytes: 0 }
    }

    pub(super) fn push(&mut self, record: C::Record, bytes: usize) -> Result<()> {
        self.records.push(record);
        self.grow(bytes)
    }

    pub(super) fn reject(&mut self, record: BadRecord) -> Result<()> {
        let bytes = record.text.len();
        self.bad.push(record);
        if self.on_error == OnError::Stop { self.flush() } else { self.grow(bytes) }
    }

    fn grow(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes;
        let is_full =
            self.records.len() + self.bad.len() >= BATCH_ROWS || self.bytes >= BATCH_BYTES;
        if is_full { self.flush() } else { Ok(()) }
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        let (mut records, mut bad) =
            (std::mem::take(&mut self.records), std::mem::take(&mut self.bad));
        self.bytes = 0;
        let mut columns = self.converter.convert(&records);
        if columns.is_err() {
            let mut fits = Vec::with_capacity(records.len());
            self.bisect(&records, &mut fits, &mut bad);
            let mut fits = fits.into_iter();
            records.retain(|_| fits.next() == Some(true));
            columns = self.converter.convert(&records);
        }
        bad.sort_by_key(|record| record.line);
        match (self.on_error, bad.first()) {
            (OnError::Stop, Some(first)) => Err(fault(self.file, first.line, &first.reason)),
            (OnError::Only, _) => (self.emit)(BadRecord::columns(self.file, &bad), bad.len()),
            _ => (self.emit)(columns.map_err(|cause| unreadable(self.file, cause))?, records.len()),
        }
    }

    /// Finds the records that do not fit. Dropping one at a time would be quadratic where all are bad.
    fn bisect(&self, records: &[C::Record], fits: &mut Vec<bool>, bad: &mut Vec<BadRecord>) {
        match (self.converter.convert(records), records) {
            (Ok(_), _) | (_, []) => fits.resize(fits.len() + records.len(), true),
            (Err(reason), [record]) => {
                fits.push(false);
                bad.push(self.converter.set_aside(record, reason));
            }
            (Err(_), _) => {
                let (front, back) = records.split_at(records.len() / 2);
                self.bisect(front, fits, bad);
                self.bisect(back, fits, bad);
            }
        }
    }
}
