//! Runs one statement and prints its result.

use std::io::{self, IsTerminal};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Instant;

use futures::{FutureExt, TryStreamExt};
use iceberg_datafusion::arrow::array::{RecordBatch, UInt64Array};
use iceberg_datafusion::datafusion::execution::SendableRecordBatchStream;
use iceberg_datafusion::datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use iceberg_datafusion::{IcebergSession, Outcome, Watcher};
use tokio::runtime::Handle;

use crate::error::{Error, Result};
use crate::interrupt::Interrupts;
use crate::output::{self, Format, Output};
use crate::progress::Progress;
use crate::text::{self, note};

pub(crate) struct Shell {
    pub(crate) session: IcebergSession,
    pub(crate) runtime: Handle,
    pub(crate) output: Output,
    pub(crate) timing: bool,
    /// How many scripts are running, each inside the last.
    pub(crate) script_depth: usize,
    attendant: Handle,
    interrupts: Interrupts,
    watcher: Option<Arc<Watcher>>,
}

impl Shell {
    /// Statements run on `runtime`, and `attendant` watches over them.
    pub(crate) fn new(
        session: IcebergSession,
        runtime: &Handle,
        attendant: &Handle,
        output: Output,
    ) -> Self {
        Self {
            interrupts: Interrupts::listen(attendant, session.clone()),
            watcher: std::io::stderr().is_terminal().then(|| Watcher::install(&session)),
            session,
            runtime: runtime.clone(),
            attendant: attendant.clone(),
            output,
            timing: false,
            script_depth: 0,
        }
    }

    pub(crate) fn run_statement(&mut self, sql: &str) -> Result<()> {
        let started = Instant::now();
        let result = self.wait_for(async |session, output, progress| {
            execute(session, sql, output, progress).await
        });
        // The session cannot tell rows that were cancelled, or could not be printed, from rows that were enough.
        if result.is_err() {
            self.runtime.block_on(self.session.abort_transaction());
        }
        result?;
        if self.timing {
            note(&format!("Elapsed {:.6} s", started.elapsed().as_secs_f64()));
        }
        Ok(())
    }

    /// Runs work with a progress line, until it ends or Ctrl-C cancels it. The session outlives a panic in it.
    pub(crate) fn wait_for<T>(
        &mut self,
        work: impl AsyncFnOnce(&IcebergSession, &mut Output, &Progress) -> Result<T>,
    ) -> Result<T> {
        let progress = Progress::start(self.watcher.clone(), &self.attendant);
        let work =
            AssertUnwindSafe(work(&self.session, &mut self.output, &progress)).catch_unwind();
        match self.runtime.block_on(self.interrupts.unless_cancelled(progress.meter.watch(work))) {
            Some(Ok(result)) => result,
            Some(Err(_)) => Err(Error::Bug),
            None => Err(Error::Cancelled),
        }
    }
}

async fn execute(
    session: &IcebergSession,
    sql: &str,
    output: &mut Output,
    progress: &Progress,
) -> Result<()> {
    let statement = session.prepare(sql)?;
    match statement.execute().await? {
        Outcome::Rows(rows) => print(rows, output, progress).await,
        Outcome::Bytes(mut pieces) => {
            while let Some(piece) = pieces.try_next().await? {
                if !output.is_redirected() {
                    progress.hide();
                }
                output.write_file(&piece)?;
                tokio::task::yield_now().await;
            }
            Ok(())
        }
        // A reader of Arrow stops after one stream, which should be the query's.
        Outcome::Changed(rows) if matches!(output.format, Format::Table | Format::Arrow) => {
            progress.hide();
            note(&format!("{} affected", text::count(rows, "row")));
            Ok(())
        }
        Outcome::Changed(rows) => {
            let count = RecordBatch::try_from_iter([(
                "count",
                Arc::new(UInt64Array::from(vec![rows])) as _,
            )])?;
            let rows =
                RecordBatchStreamAdapter::new(count.schema(), futures::stream::iter([Ok(count)]));
            print(Box::pin(rows), output, progress).await
        }
        // A view's message tells how it will be refreshed, which belongs in a script's log too.
        Outcome::Done(message)
            if output.format == Format::Table && io::stderr().is_terminal()
                || statement.tag() == "CREATE MATERIALIZED VIEW" =>
        {
            progress.hide();
            note(&text::escape_lines(&message));
            Ok(())
        }
        _ => Ok(()),
    }
}

async fn print(
    mut rows: SendableRecordBatchStream,
    output: &mut Output,
    progress: &Progress,
) -> Result<()> {
    let Some(mut printer) = output.printer(rows.schema()) else {
        return output::arrow::print(rows, output).await;
    };
    let mut text = String::new();
    while let Some(batch) = rows.try_next().await? {
        printer.batch(&batch, &mut text)?;
        if !text.is_empty() {
            // Only a file is sure not to end up on the screen that the progress line is drawn on.
            if !output.is_redirected() {
                progress.hide();
            }
            output.write_result(&text)?;
            text.clear();
        }
        // A stream that is always ready would otherwise never give Ctrl-C a turn.
        tokio::task::yield_now().await;
    }
    progress.hide();
    printer.finish(&mut text)?;
    output.write_result(&text)
}
