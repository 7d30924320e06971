//! The values of `$1`, `$2` and so on. They enter a plan as literals, and never as text to be parsed.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{Expr, Value, visit_expressions};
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

    /// The value of `expr`, if it is a parameter and that is bound.
    pub(super) fn value(&self, expr: &Expr) -> Result<Option<&ScalarValue>> {
        let Expr::Value(literal) = expr else { return Ok(None) };
        let Value::Placeholder(name) = &literal.value else { return Ok(None) };
        let refuse = |message| Err(error_at(literal.span, message));
        match (parameter_number(name), self) {
            (None, _) => refuse(format!("{name} is not a parameter; write $1, $2 and so on")),
            (Some(_), Self::Unbound(_)) => Ok(None),
            (Some(number), Self::Bound(values)) => match values.get(number - 1) {
                Some(value) => Ok(Some(value)),
                None => refuse(format!("there is no value for {name} here")),
            },
        }
    }

    /// Notes the type that `expr` needs, if it is a parameter without a value. Tells whether it is.
    pub(crate) fn expect(&self, expr: &Expr, data_type: Option<DataType>) -> bool {
        match expr {
            Expr::Nested(inner) => self.expect(inner, data_type),
            Expr::Value(literal) if let Value::Placeholder(name) = &literal.value => {
                self.note(name, data_type);
                self.is_unbound()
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
    let search = visit_expressions(expr, |part| match part {
        Expr::Value(literal) if matches!(literal.value, Value::Placeholder(_)) => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    });
    search.is_break()
}
