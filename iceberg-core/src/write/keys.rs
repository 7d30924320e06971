//! The values that rows are partitioned and sorted by.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::SortOptions;
use arrow::row::{RowConverter, Rows, SortField as RowField};
use hashbrown::HashMap;

use crate::spec::{
    FieldId, NullOrder, Partition, PartitionSpec, Schema, SortDirection, SortField, Transform, Type,
};
use crate::{Error, Result, columnar};

/// A transform of a column, or of a field nested in structs.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Term {
    column: String,
    members: Vec<String>,
    source: Type,
    transform: Transform,
}

impl Term {
    /// Fails unless the field has one value a row and the transform is defined for it.
    pub fn new(schema: &Schema, id: FieldId, transform: &Transform) -> Result<Self> {
        if let Transform::Unknown(name) = transform {
            return Err(Error::Unsupported(format!("writing with the transform {name}")));
        }
        let path = schema.path(id).unwrap_or_default();
        let (Some(column), Some(field)) = (path.first(), path.last()) else {
            return Err(Error::invalid(format!(
                "rows are partitioned or sorted by field {id}, which was dropped"
            )));
        };
        if !schema.is_outside_collections(id) || !transform.accepts(field.ty()) {
            let (name, ty) = (schema.full_name(id).unwrap_or_default(), field.ty());
            return Err(Error::invalid(format!(
                "rows cannot be arranged by {transform} of {name}, which is {ty}"
            )));
        }
        Ok(Self {
            column: column.name().to_owned(),
            members: path[1..].iter().map(|member| member.name().to_owned()).collect(),
            source: field.ty().clone(),
            transform: transform.clone(),
        })
    }

    /// The terms of a spec's fields, except void ones.
    pub fn of_spec(schema: &Schema, spec: &PartitionSpec) -> Result<Vec<Self>> {
        let fields = spec.fields().iter().filter(|field| *field.transform() != Transform::Void);
        fields.map(|field| Self::new(schema, field.source_id(), field.transform())).collect()
    }

    /// The top-level column that it reads.
    pub fn column(&self) -> &str {
        &self.column
    }

    /// Its values, given those of that column.
    pub fn apply(&self, column: &ArrayRef) -> Result<ArrayRef> {
        let values = columnar::nested_column(column, self.members.iter().map(String::as_str))?;
        columnar::transform_array(&self.transform, &values, &self.source)
            .map_err(|cause| Error::invalid(format!("rows cannot be arranged by {self}: {cause}")))
    }

    pub(super) fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        self.apply(batch.column(batch.schema_ref().index_of(&self.column)?))
    }
}

impl std::fmt::Display for Term {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}({}", self.transform, self.column)?;
        self.members.iter().try_for_each(|member| write!(f, ".{member}"))?;
        f.write_str(")")
    }
}

/// Encodes columns as one string of bytes a row, which compare as the values do.
pub(super) fn comparable_rows(
    columns: &[ArrayRef],
    options: impl Fn(usize) -> SortOptions,
) -> Result<Rows> {
    let field = |(index, column): (usize, &ArrayRef)| {
        RowField::new_with_options(column.data_type().clone(), options(index))
    };
    Ok(RowConverter::new(columns.iter().enumerate().map(field).collect())?
        .convert_columns(columns)?)
}

/// The keys of a sort order.
pub(super) struct SortKeys(Vec<(Term, SortOptions)>);

impl SortKeys {
    pub(super) fn new(schema: &Schema, fields: &[SortField]) -> Result<Self> {
        let key = |field: &SortField| {
            let descending = field.direction() == SortDirection::Descending;
            let options =
                SortOptions { descending, nulls_first: field.null_order() == NullOrder::First };
            Ok((Term::new(schema, field.source_id(), field.transform())?, options))
        };
        fields.iter().map(key).collect::<Result<_>>().map(Self)
    }

    pub(super) fn of(&self, batch: &RecordBatch) -> Result<Rows> {
        let columns: Vec<_> =
            self.0.iter().map(|(term, _)| term.evaluate(batch)).collect::<Result<_>>()?;
        comparable_rows(&columns, |index| self.0[index].1)
    }
}

/// Numbers partitions in the order that they first appear.
pub(super) struct Partitions {
    terms: Vec<Term>,
    is_void: Vec<bool>,
    numbers: HashMap<Box<[u8]>, u32>,
    values: Vec<Partition>,
}

impl Partitions {
    pub(super) fn new(schema: &Schema, spec: &PartitionSpec) -> Result<Self> {
        let terms = Term::of_spec(schema, spec)?;
        let is_void: Vec<_> =
            spec.fields().iter().map(|field| *field.transform() == Transform::Void).collect();
        let values = if terms.is_empty() { vec![vec![None; is_void.len()]] } else { Vec::new() };
        Ok(Self { terms, is_void, numbers: HashMap::new(), values })
    }

    pub(super) fn value(&self, number: u32) -> &Partition {
        &self.values[number as usize]
    }

    /// The number of each row's partition.
    pub(super) fn of(&mut self, batch: &RecordBatch) -> Result<Vec<u32>> {
        if self.terms.is_empty() {
            return Ok(vec![0; batch.num_rows()]);
        }
        let columns: Vec<_> =
            self.terms.iter().map(|term| term.evaluate(batch)).collect::<Result<_>>()?;
        let keys = comparable_rows(&columns, |_| SortOptions::default())?;
        let mut numbers = Vec::with_capacity(batch.num_rows());
        for (row, key) in keys.iter().enumerate() {
            numbers.push(match self.numbers.get(key.data()) {
                Some(number) => *number,
                None => {
                    let number = self.values.len() as u32;
                    self.values.push(self.partition_at(&columns, row)?);
                    self.numbers.insert(key.data().into(), number);
                    number
                }
            });
        }
        Ok(numbers)
    }

    fn partition_at(&self, columns: &[ArrayRef], row: usize) -> Result<Partition> {
        let mut values = (self.terms.iter().zip(columns)).map(|(term, column)| {
            columnar::datum_at(column, row, &term.transform.result_type(&term.source))
        });
        self.is_void
            .iter()
            .map(|void| if *void { Ok(None) } else { values.next().unwrap_or(Ok(None)) })
            .collect()
    }
}
