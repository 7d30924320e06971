//! The optimizer rules, on plain Parquet tables, against DataFusion without them.

mod answers;
mod operators;
mod random;
mod shapes;
mod shared_ctes;
mod stock;

use std::sync::Arc;

use iceberg_datafusion::datafusion::arrow::array::{
    ArrayRef, Decimal128Array, Int32Array, Int64Array, RecordBatch, StringArray,
};
use iceberg_datafusion::datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use iceberg_datafusion::datafusion::error::Result;
use iceberg_datafusion::datafusion::execution::SessionStateBuilder;
use iceberg_datafusion::datafusion::physical_plan::{ExecutionPlan, collect};
use iceberg_datafusion::datafusion::prelude::{ParquetReadOptions, SessionConfig, SessionContext};
use iceberg_datafusion::optimizer;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tempfile::TempDir;

/// Each table's name, rows and first `id`.
const TABLES: [(&str, i64, i64); 5] =
    [("tiny", 6, 3), ("small", 40, 0), ("medium", 150, 20), ("large", 600, 0), ("empty", 0, 0)];

/// All tables have the same column names, to catch any rule that goes by name.
///
/// `id` counts up, `k` and `n` refer to ids, `far` is too spread for a bitmap, `s` is text and
/// `d` a decimal. All but `id` and `k` hold nulls.
fn table(rows: i64, first_id: i64) -> RecordBatch {
    let mut random = StdRng::seed_from_u64(rows as u64);
    let mut draw = |limit: i64, null_share: f64| -> Vec<Option<i64>> {
        (0..rows)
            .map(|_| (!random.random_bool(null_share)).then(|| random.random_range(0..limit)))
            .collect()
    };
    let k = Int64Array::from(draw(40, 0.0));
    let n = Int32Array::from_iter(draw(150, 0.1).into_iter().map(|n| Some(n? as i32 - 5)));
    let far = Int64Array::from_iter(
        draw(100, 0.1).into_iter().map(|n| Some((n? - 50) * (i64::MAX / 50))),
    );
    let s = StringArray::from_iter(
        draw(80, 0.1).into_iter().map(|n| Some(format!("{:0>1$}", n?, n? as usize % 20))),
    );
    let d = Decimal128Array::from_iter(
        draw(100, 0.1).into_iter().map(|n| Some(i128::from(n? - 30) * 25)),
    );
    RecordBatch::try_from_iter_with_nullable([
        (
            "id",
            Arc::new(Int64Array::from_iter_values(first_id..first_id + rows)) as ArrayRef,
            false,
        ),
        ("k", Arc::new(k), false),
        ("n", Arc::new(n), true),
        ("far", Arc::new(far), true),
        ("s", Arc::new(s), true),
        ("d", Arc::new(d.with_precision_and_scale(9, 2).unwrap()), true),
    ])
    .unwrap()
}

struct Engines {
    with_rules: SessionContext,
    reference: SessionContext,
    _folder: TempDir,
}

impl Engines {
    async fn new(config: SessionConfig) -> Self {
        let builder =
            |config| SessionStateBuilder::new().with_default_features().with_config(config);
        // DataFusion's own dynamic filters confuse columns of the same name.
        let mut plain = SessionConfig::new().with_target_partitions(1);
        plain
            .options_mut()
            .set("datafusion.optimizer.enable_dynamic_filter_pushdown", "false")
            .unwrap();
        let with_rules = SessionContext::from(optimizer::install(builder(config)).build());
        let reference = SessionContext::from(builder(plain).build());
        let folder = TempDir::new().unwrap();
        for (name, rows, first_id) in TABLES {
            let (path, batch) =
                (folder.path().join(format!("{name}.parquet")), table(rows, first_id));
            let properties =
                WriterProperties::builder().set_max_row_group_row_count(Some(100)).build();
            let file = std::fs::File::create(&path).unwrap();
            let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties)).unwrap();
            writer.write(&batch).unwrap();
            writer.close().unwrap();
            for context in [&with_rules, &reference] {
                context
                    .register_parquet(name, path.to_str().unwrap(), ParquetReadOptions::default())
                    .await
                    .unwrap();
            }
        }
        Self { with_rules, reference, _folder: folder }
    }

    async fn standard() -> Self {
        Self::new(SessionConfig::new().with_target_partitions(2).with_batch_size(64)).await
    }

    /// Asserts that both give the same rows, and returns them.
    async fn agree_on(&self, sql: &str) -> Vec<String> {
        let expected = run(&self.reference, sql)
            .await
            .unwrap_or_else(|error| panic!("reference: {sql}: {error}"))
            .0;
        let actual =
            run(&self.with_rules, sql).await.unwrap_or_else(|error| panic!("{sql}: {error}")).0;
        assert_eq!(actual, expected, "{sql}");
        actual
    }
}

/// The sorted rows, and the plan with its metrics.
async fn run(context: &SessionContext, sql: &str) -> Result<(Vec<String>, Arc<dyn ExecutionPlan>)> {
    let plan = context.sql(sql).await?.create_physical_plan().await?;
    Ok((sorted_rows(&collect(Arc::clone(&plan), context.task_ctx()).await?), plan))
}

fn sorted_rows(batches: &[RecordBatch]) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let mut rows = vec![];
    for batch in batches {
        let columns: Vec<_> = batch
            .columns()
            .iter()
            .map(|it| ArrayFormatter::try_new(it, &options).unwrap())
            .collect();
        let row = |row| {
            columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join("|")
        };
        rows.extend((0..batch.num_rows()).map(row));
    }
    rows.sort();
    rows
}
