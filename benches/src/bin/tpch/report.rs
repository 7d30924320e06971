//! Prints the timings.

use std::sync::Arc;

use benches::{Result, median};
use iceberg_datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use iceberg_datafusion::arrow::util::pretty::pretty_format_batches;
use serde_json::{Map, Value, json};

/// One query's seconds on one engine.
#[derive(Clone, Copy)]
pub(crate) struct Timing {
    first: f64,
    warm: f64,
}

impl Timing {
    /// From the seconds of a first run and of at least one more.
    pub(crate) fn of(seconds: &[f64]) -> Self {
        Self { first: seconds[0], warm: median(&seconds[1..]) }
    }

    fn json(self) -> Value {
        json!({ "first": self.first, "warm": self.warm })
    }
}

/// One engine's timings, in the order of the report's queries.
pub(crate) struct Series {
    pub(crate) name: String,
    pub(crate) timings: Vec<Timing>,
}

impl Series {
    fn total(&self) -> Timing {
        Timing {
            first: self.timings.iter().map(|it| it.first).sum(),
            warm: self.timings.iter().map(|it| it.warm).sum(),
        }
    }
}

pub(crate) struct Report {
    scale: f64,
    queries: Vec<u8>,
    series: Vec<Series>,
    loads: Vec<(String, f64)>,
}

impl Report {
    pub(crate) fn new(scale: f64, queries: Vec<u8>) -> Self {
        Self { scale, queries, series: vec![], loads: vec![] }
    }

    pub(crate) fn add_series(&mut self, series: Series) {
        self.series.push(series);
    }

    pub(crate) fn add_load(&mut self, name: &str, seconds: f64) {
        self.loads.push((name.to_owned(), seconds));
    }

    pub(crate) fn table(&self) -> Result<String> {
        let column = |cells: Vec<String>| Arc::new(StringArray::from(cells)) as ArrayRef;
        let labels = self.queries.iter().map(u8::to_string).chain(["total".to_owned()]);
        let timings = self.series.iter().map(|series| {
            let timings = series.timings.iter().copied().chain([series.total()]);
            (
                series.name.as_str(),
                column(timings.map(|it| format!("{:7.3} {:7.3}", it.first, it.warm)).collect()),
            )
        });
        let batch = RecordBatch::try_from_iter(
            [("query", column(labels.collect()))].into_iter().chain(timings),
        )?;
        let mut lines = vec![
            format!(
                "TPC-H at scale {}: seconds for the first run and for a warm one. All answers agree.",
                self.scale
            ),
            pretty_format_batches(&[batch])?.to_string(),
        ];
        lines.extend(
            self.loads.iter().map(|(name, seconds)| format!("lineitem by {name}: {seconds:.3} s")),
        );
        Ok(lines.join("\n"))
    }

    pub(crate) fn json(&self) -> Value {
        let engines = self.series.iter().map(|series| {
            let queries = self.queries.iter().zip(&series.timings).map(|(number, it)| (number.to_string(), it.json()));
            (series.name.clone(), json!({ "total": series.total().json(), "queries": queries.collect::<Map<_, _>>() }))
        });
        let loads: Map<_, _> =
            self.loads.iter().map(|(name, seconds)| (name.clone(), json!(seconds))).collect();
        json!({ "scale": self.scale, "engines": engines.collect::<Map<_, _>>(), "loading_lineitem": loads })
    }
}
