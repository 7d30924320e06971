//! Changing a table's sort order.

use std::sync::Arc;

use super::apply::{equal_sort_order, next_id};
use super::schema::transform_source;
use super::{Draft, TableUpdate};
use crate::spec::{
    NullOrder, Schema, SortDirection, SortField, SortOrder, TableMetadata, Transform,
};
use crate::{Error, Result};

/// A key of a sort order, with its column given by name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SortTerm {
    path: Vec<String>,
    transform: Transform,
    direction: SortDirection,
    null_order: NullOrder,
}

impl SortTerm {
    /// Sorts by a transform of the column that `path` names, from the top of the schema down.
    pub fn new(
        path: Vec<String>,
        transform: Transform,
        direction: SortDirection,
        null_order: NullOrder,
    ) -> Self {
        Self { path, transform, direction, null_order }
    }

    /// The key as a sort order stores it.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn bind(&self, schema: &Schema) -> Result<SortField> {
        let source = transform_source(schema, &self.path, &self.transform)?;
        Ok(SortField::new(source, self.transform.clone(), self.direction, self.null_order))
    }
}

impl Draft {
    pub(crate) fn set_sort_order(&mut self, terms: &[SortTerm]) -> Result<()> {
        let table = &self.metadata;
        let mut order = SortOrder::new(
            terms.iter().map(|term| term.bind(table.schema())).collect::<Result<_>>()?,
        );
        let sort_order_id = match equal_sort_order(table, &order) {
            Some(id) if id == table.sort_order().id => return Ok(()),
            Some(id) => id,
            None => {
                if !terms.is_empty() {
                    order.id = next_id(table.sort_orders.iter().map(|order| order.id)).max(1);
                }
                self.push(TableUpdate::AddSortOrder { sort_order: Arc::new(order) })?;
                TableUpdate::LAST_ADDED
            }
        };
        self.push(TableUpdate::SetDefaultSortOrder { sort_order_id })
    }
}

/// Checks that the default order sorts by columns that exist.
pub(super) fn check_sources(table: &TableMetadata) -> Result<()> {
    let mut sources = table.sort_order().fields.iter().map(|field| field.source_id);
    match sources.find(|id| *id != 0 && table.schema().field(*id).is_none()) {
        None => Ok(()),
        Some(id) => Err(Error::Invalid(format!(
            "column {} is in the table's sort order; change that first, with WRITE ORDERED BY or WRITE UNORDERED",
            super::schema::last_name(table, id)
        ))),
    }
}
