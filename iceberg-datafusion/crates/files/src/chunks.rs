//! Cuts a text file into chunks of whole lines, and works on several at once.
//!
//! This is the quick way through a file, for as long as nothing is unusual. From the first chunk that is refused,
//! the rest goes to a reader that takes one record at a time, and can say what is wrong with it.

use std::collections::VecDeque;
use std::io::{Cursor, Read};

use datafusion::error::Result;

use crate::faults::{Lines, fault};

const CHUNK_BYTES: u64 = 1 << 20;
const MAX_THREADS: usize = 8;

pub(super) struct Chunk<'a> {
    pub(super) text: &'a str,
    pub(super) first_line: u64,
    pub(super) is_first: bool,
}

/// The text that has not been worked on.
pub(super) struct Rest<'a> {
    pub(super) text: Box<dyn Read + 'a>,
    pub(super) first_line: u64,
    /// Whether it is all of the text.
    pub(super) is_all: bool,
}

impl<'a> Rest<'a> {
    pub(super) fn all(text: impl Read + 'a, first_line: u64) -> Self {
        Self { text: Box::new(text), first_line, is_all: true }
    }

    /// Gives the result of `work` on each chunk to `accept`, in order, until one of them refuses.
    /// No chunk ends after an odd number of `quote`s.
    pub(super) fn in_chunks<T: Send>(
        mut self,
        file: &str,
        quote: Option<u8>,
        work: impl Fn(Chunk) -> Option<T> + Sync,
        mut accept: impl FnMut(T) -> Result<bool>,
    ) -> Result<Self> {
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let (mut lines, mut ahead) = (Lines::starting_at(self.first_line), Vec::new());
        let run = |bytes: Vec<u8>, first_line: u64, is_first: bool| {
            let text = std::str::from_utf8(&bytes).ok();
            (text.and_then(|text| work(Chunk { text, first_line, is_first })), bytes)
        };
        let mut unused = std::thread::scope(|scope| {
            let (mut running, mut has_more, mut is_first) = (VecDeque::new(), true, true);
            let mut refused = None::<Vec<u8>>;
            loop {
                while has_more && refused.is_none() && running.len() <= threads {
                    let first_line = lines.current;
                    ahead.reserve(CHUNK_BYTES as usize);
                    let read = self.text.by_ref().take(CHUNK_BYTES).read_to_end(&mut ahead);
                    has_more =
                        read.map_err(|error| fault(file, first_line, error))? as u64 == CHUNK_BYTES;
                    let end =
                        if has_more { last_line_end(&ahead, quote) } else { Some(ahead.len()) };
                    let Some(end) = end.filter(|end| *end > 0) else {
                        has_more = false;
                        break;
                    };
                    let next = ahead.split_off(end);
                    let (bytes, is_first) =
                        (std::mem::replace(&mut ahead, next), std::mem::take(&mut is_first));
                    lines.pass(&bytes);
                    running.push_back((
                        scope.spawn(move || run(bytes, first_line, is_first)),
                        lines.current,
                    ));
                }
                let Some((thread, next_line)) = running.pop_front() else {
                    return Result::<_>::Ok(refused.unwrap_or_default());
                };
                let (result, bytes) =
                    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                if refused.is_none() && result.map(&mut accept).transpose()? == Some(true) {
                    (self.first_line, self.is_all) = (next_line, false);
                } else {
                    refused.get_or_insert_default().extend(bytes);
                }
            }
        })?;
        unused.extend(ahead);
        Ok(Self { text: Box::new(Cursor::new(unused).chain(self.text)), ..self })
    }
}

fn last_line_end(bytes: &[u8], quote: Option<u8>) -> Option<usize> {
    let quotes = |bytes: &[u8]| quote.map_or(0, |quote| memchr::memchr_iter(quote, bytes).count());
    let (mut before, mut end) = (quotes(bytes), bytes.len());
    memchr::memrchr_iter(b'\n', bytes).map(|at| at + 1).find(|&at| {
        before -= quotes(&bytes[at..std::mem::replace(&mut end, at)]);
        before % 2 == 0
    })
}
