//! The values of `$1`, `$2` and so on. They enter a plan as literals, and never as text to be parsed.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{Expr, Value, visit_expressions};
use datafusion::sql::sqlparser::tokenizer::Span;
use parking_lot::Mutex;

use crate::error::error_at;
use crate::syntax::parse::parameter_number;

#[derive(Clone, Debug)]
pub(crate) enum Parameters {
    Bound(Arc<[ScalarValue]>),
    /// The statement is only being described. Each parameter counts as NULL, and the types that they need are noted.
    Unbound(Arc<Mutex<HashMap<usize, DataType>>>),
}

impl Default for Parameters {
    fn default() -> Self {
        Self::Bound(Arc::new([]))
    }
}

impl Parameters {
    pub(crate) fn unbound() -> Self {
        Self::Unbound(Arc::default())
    }

    pub(crate) fn is_unbound(&self) -> bool {
        matches!(self, Self::Unbound(_))
    }

    /// The value of the parameter with this number, if it is bound.
    pub(super) fn value(&self, number: usize, span: Span) -> Result<Option<&ScalarValue>> {
        let Self::Bound(values) = self else { return Ok(None) };
        let missing = || error_at(span, format!("there is no value for ${number} here"));
        values.get(number - 1).map(Some).ok_or_else(missing)
    }

    /// Notes the type that `expr` needs, if it is a parameter without a value. Tells whether it is.
    pub(crate) fn expect(&self, expr: &Expr, data_type: Option<DataType>) -> bool {
        match expr {
            Expr::Nested(inner) => self.expect(inner, data_type),
            Expr::Value(literal) if let Value::Placeholder(name) = &literal.value => {
                self.note(name, data_type);
                self.is_unbound() && parameter_number(name).is_some()
            }
            _ => false,
        }
    }

    /// The first use of a parameter that needs a type decides it.
    pub(super) fn note(&self, placeholder: &str, data_type: Option<DataType>) {
        if let Self::Unbound(types) = self
            && let Some((number, data_type)) = parameter_number(placeholder).zip(data_type)
            && !data_type.is_null()
        {
            types.lock().entry(number).or_insert(data_type);
        }
    }

    /// The type of the parameter with this number, where its value or its use tells.
    pub(crate) fn data_type(&self, number: usize) -> Option<DataType> {
        match self {
            Self::Bound(values) => values.get(number - 1).map(ScalarValue::data_type),
            Self::Unbound(types) => types.lock().get(&number).cloned(),
        }
    }
}

pub(super) fn has_parameter(expr: &Expr) -> bool {
    has(expr, |name| parameter_number(name).is_some())
}

/// Whether `expr` has a parameter or a variable.
pub(super) fn has_placeholder(expr: &Expr) -> bool {
    has(expr, |_| true)
}

fn has(expr: &Expr, test: impl Fn(&str) -> bool) -> bool {
    let search = visit_expressions(expr, |part| match part {
        Expr::Value(literal) if matches!(&literal.value, Value::Placeholder(name) if test(name)) => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    });
    search.is_break()
}
