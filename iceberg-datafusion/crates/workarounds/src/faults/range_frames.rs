//! Window frames that DataFusion cannot find as they are written.
//!
//! - It has no RANGE over a TIME or a duration, so such a key becomes a timestamp that is as far from the epoch.
//! - It has none over other types either, or misjudges their peers. Without offsets,
//!   `RANGE BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW` means the same as `GROUPS` does, so it becomes that.
//! - It rounds an offset to the places of the key, and ignores one for text. Those are refused.
//! - It adds an offset in rows to a position without a check, so a huge one is lowered.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue, not_impl_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, WindowFrame, WindowFrameBound, WindowFrameUnits, cast,
};

use crate::tree::map_named;
use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "range_frames",
    upstream: &["https://github.com/apache/datafusion/pull/24357", "https://github.com/apache/datafusion/pull/24515", "https://github.com/apache/datafusion/pull/24916", "https://github.com/apache/datafusion/pull/26067", "https://github.com/apache/datafusion/pull/26662"],
    fix: Fix::Plan(fix),
    examples: &[
        Example {
            sql: "SELECT count(*) OVER (ORDER BY t RANGE INTERVAL '1 hour' PRECEDING)
                  FROM (VALUES (TIME '01:00:00'), (TIME '01:30:00'), (TIME '03:00:00')) v(t)",
            rows: &["1", "2", "1"],
        },
        Example {
            sql: "SELECT count(*) OVER (ORDER BY b) FROM (VALUES (X'01'), (X'01'), (X'02')) t(b)",
            rows: &["2", "2", "3"],
        },
        Example {
            sql: "SELECT count(*) OVER (ORDER BY i ROWS BETWEEN CURRENT ROW AND 18446744073709551615 FOLLOWING)
                  FROM generate_series(1, 2) t(i)",
            rows: &["2", "1"],
        },
    ],
};

/// More rows than any partition has.
const MAX_OFFSET: u64 = 1 << 62;

fn fix(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Window(window) = &node else { return Ok(Transformed::no(node)) };
    let schema = Arc::clone(window.input.schema());
    map_named(node, |call| {
        call.transform_up(|mut part| {
            let changed = rewrite(&mut part, &schema)?;
            Ok(Transformed::new_transformed(part, changed))
        })
    })
}

fn rewrite(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    let Expr::WindowFunction(call) = expr else { return Ok(false) };
    let (keys, frame) = (&mut call.params.order_by, &mut call.params.window_frame);
    let (mut changed, mut unsupported) = (false, None);
    for key in keys {
        let key_type = key.expr.get_type(schema)?;
        if frame.units == WindowFrameUnits::Range {
            check_offset(&frame.start_bound, &key_type)?;
            check_offset(&frame.end_bound, &key_type)?;
        }
        match key_type {
            // Whatever the frame, since windows that share a sort must keep the same keys.
            own @ (DataType::Time32(unit) | DataType::Time64(unit) | DataType::Duration(unit)) => {
                let bits =
                    if let DataType::Time32(_) = own { DataType::Int32 } else { DataType::Int64 };
                let count = cast(cast(std::mem::take(&mut key.expr), bits), DataType::Int64);
                (key.expr, changed) = (cast(count, DataType::Timestamp(unit, None)), true);
            }
            other
                if other.is_nested()
                    || other.is_binary()
                    || matches!(other, DataType::Interval(_)) =>
            {
                unsupported = Some(other);
            }
            _ => {}
        }
    }
    if frame.units != WindowFrameUnits::Range {
        for bound in [&mut frame.start_bound, &mut frame.end_bound] {
            if let WindowFrameBound::Following(ScalarValue::UInt64(Some(offset))) = bound
                && *offset > MAX_OFFSET
            {
                (*offset, changed) = (MAX_OFFSET, true);
            }
        }
    } else if let Some(data_type) = unsupported {
        let in_groups = |bound: &WindowFrameBound,
                         unbounded: fn(ScalarValue) -> WindowFrameBound| {
            match bound {
                WindowFrameBound::CurrentRow => Ok(WindowFrameBound::CurrentRow),
                _ if bound.is_unbounded() => Ok(unbounded(ScalarValue::UInt64(None))),
                _ => not_impl_err!("a RANGE frame with an offset cannot be ordered by {data_type}"),
            }
        };
        let start = in_groups(&frame.start_bound, WindowFrameBound::Preceding)?;
        let end = in_groups(&frame.end_bound, WindowFrameBound::Following)?;
        (*frame, changed) = (WindowFrame::new_bounds(WindowFrameUnits::Groups, start, end), true);
    }
    Ok(changed)
}

/// An offset is still the text that was written.
fn check_offset(bound: &WindowFrameBound, key: &DataType) -> Result<()> {
    let (WindowFrameBound::Preceding(offset) | WindowFrameBound::Following(offset)) = bound else {
        return Ok(());
    };
    let Some(offset) = offset.try_as_str().flatten() else { return Ok(()) };
    let places = offset.split_once('.').map_or(0, |(_, digits)| digits.trim_end_matches('0').len());
    match *key {
        DataType::Decimal128(_, scale) if places > scale.max(0) as usize => {
            not_impl_err!("the RANGE offset {offset} has more places than its key; cast the key")
        }
        _ if key.is_string() || *key == DataType::Boolean => {
            not_impl_err!("a RANGE frame with an offset cannot be ordered by {key}")
        }
        _ => Ok(()),
    }
}
