//! A row's value of one partition field, which decides the writer that it goes to.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, new_empty_array};
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::PhysicalExpr;
use iceberg_core::write::Term;
use icesql_workarounds::tree::only_child;

use crate::error::external;

#[derive(Debug, Eq)]
pub(crate) struct PartitionValue {
    pub(crate) term: Term,
    /// The top-level column that the term reads.
    pub(crate) column: Arc<dyn PhysicalExpr>,
}

impl PartialEq for PartitionValue {
    fn eq(&self, other: &Self) -> bool {
        self.term == other.term && self.column.eq(&other.column)
    }
}

impl Hash for PartitionValue {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.column.hash(state);
    }
}

impl fmt::Display for PartitionValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.term.fmt(f)
    }
}

impl PhysicalExpr for PartitionValue {
    fn data_type(&self, schema: &Schema) -> Result<DataType> {
        let values =
            self.term.apply(&new_empty_array(&self.column.data_type(schema)?)).map_err(external)?;
        Ok(values.data_type().clone())
    }

    fn nullable(&self, _: &Schema) -> Result<bool> {
        Ok(true)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let column = self.column.evaluate(batch)?.into_array(batch.num_rows())?;
        Ok(self.term.apply(&column).map_err(external)?.into())
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        vec![&self.column]
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Result<Arc<dyn PhysicalExpr>> {
        Ok(Arc::new(Self { term: self.term.clone(), column: only_child(children)? }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")
    }
}
