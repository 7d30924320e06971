//! How the rows of a `COPY` are laid out, and writing them so.

use std::sync::Arc;

use bytes::{BufMut, Bytes, BytesMut};

use crate::postgres::error::Result;
use crate::postgres::types::{Cells, Column};

pub(super) const SIGNATURE: &[u8] = b"PGCOPY\n\xff\r\n\0";
/// The line that ends the data.
pub(super) const END_MARK: &[u8] = b"\\.";

#[derive(Clone)]
pub(in crate::postgres) enum Layout {
    Binary,
    Text(Arc<Style>),
}

pub(in crate::postgres) struct Style {
    pub(super) delimiter: u8,
    pub(super) null: Vec<u8>,
    pub(super) header: Header,
    /// Without it, values are escaped with backslashes.
    pub(super) csv: Option<Csv>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Header {
    Absent,
    Present,
    /// It must name the columns.
    Matching,
}

pub(super) struct Csv {
    pub(super) quote: u8,
    pub(super) escape: u8,
    pub(super) force_quote: Vec<bool>,
    pub(super) force_null: Vec<bool>,
    pub(super) force_not_null: Vec<bool>,
}

impl Layout {
    /// What comes before the rows, and after them.
    pub(in crate::postgres) fn head_and_tail(&self, columns: &[Column]) -> (Bytes, Bytes) {
        let mut head = BytesMut::new();
        match self {
            // No flags, and no extension.
            Self::Binary => {
                return ([SIGNATURE, &[0; 8]].concat().into(), Bytes::from_static(&[0xff; 2]));
            }
            Self::Text(style) if style.header != Header::Absent => {
                for (at, column) in columns.iter().enumerate() {
                    style.write_value(column.name().as_bytes(), false, &mut head);
                    head.put_u8(if at + 1 < columns.len() { style.delimiter } else { b'\n' });
                }
            }
            Self::Text(_) => {}
        }
        (head.freeze(), Bytes::new())
    }
}

impl Style {
    /// `value` is room to work in.
    pub(in crate::postgres) fn write_row(
        &self,
        cells: &[Cells],
        row: usize,
        value: &mut BytesMut,
        out: &mut BytesMut,
    ) -> Result<()> {
        for (at, cells) in cells.iter().enumerate() {
            if at > 0 {
                out.put_u8(self.delimiter);
            }
            value.clear();
            match cells.write(row, value)? {
                true => self.write_value(
                    value,
                    self.csv.as_ref().is_some_and(|csv| csv.force_quote[at]),
                    out,
                ),
                false => out.put_slice(&self.null),
            }
        }
        out.put_u8(b'\n');
        Ok(())
    }

    fn write_value(&self, value: &[u8], is_forced: bool, out: &mut BytesMut) {
        let Some(Csv { quote, escape, .. }) = self.csv else {
            for &byte in value {
                match byte {
                    b'\n' => out.put_slice(b"\\n"),
                    b'\r' => out.put_slice(b"\\r"),
                    b'\t' => out.put_slice(b"\\t"),
                    _ if byte == b'\\' || byte == self.delimiter => out.put_slice(&[b'\\', byte]),
                    _ => out.put_u8(byte),
                }
            }
            return;
        };
        let is_special = |byte: &u8| [self.delimiter, quote, b'\n', b'\r'].contains(byte);
        if !(is_forced || value == self.null || value == END_MARK || value.iter().any(is_special)) {
            return out.put_slice(value);
        }
        out.put_u8(quote);
        for &byte in value {
            if byte == quote || byte == escape {
                out.put_u8(escape);
            }
            out.put_u8(byte);
        }
        out.put_u8(quote);
    }
}
