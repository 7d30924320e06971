//! The functions that take the place of DataFusion's, in a session or in a plan.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::functions::core::nvl::NVLFunc;
use datafusion::functions::core::nvl2::NVL2Func;
use datafusion::functions::datetime::date_bin::DateBinFunc;
use datafusion::functions::datetime::date_trunc::DateTruncFunc;
use datafusion::functions::datetime::from_unixtime::FromUnixtimeFunc;
use datafusion::functions::datetime::to_char::ToCharFunc;
use datafusion::functions::datetime::to_date::ToDateFunc;
use datafusion::functions::datetime::to_local_time::ToLocalTimeFunc;
use datafusion::functions::datetime::to_time::ToTimeFunc;
use datafusion::functions::datetime::to_timestamp::{
    ToTimestampFunc, ToTimestampMicrosFunc, ToTimestampMillisFunc, ToTimestampNanosFunc,
    ToTimestampSecondsFunc,
};
use datafusion::functions::datetime::to_unixtime::ToUnixtimeFunc;
use datafusion::logical_expr::ScalarUDF;
use datafusion::logical_expr::binary::type_union_coercion;

use super::definition::Definition;
use super::time::{cast, format, parse, truncate};
use crate::time_zone;

/// Gives a query the right type while it is planned. Type resolution then makes it `coalesce`.
pub static NVL: Definition = Definition {
    names: &["nvl", "ifnull"],
    takes: "two values of one type",
    returns: |types, _| common_type(types),
    run: |_| internal_err!("nvl should have become coalesce"),
};

/// Likewise, and becomes a `CASE`.
pub static NVL2: Definition = Definition {
    names: &["nvl2"],
    takes: "a value to test and two values of one type",
    returns: |types, _| common_type(types.get(1..)?),
    run: |_| internal_err!("nvl2 should have become CASE"),
};

fn common_type(types: &[DataType]) -> Option<DataType> {
    let [first, second] = types else { return None };
    type_union_coercion(first, second)
}

/// Ours in place of `function`, if that is one of DataFusion's that we replace.
pub fn replacement(function: &ScalarUDF) -> Option<&'static Definition> {
    let inner = function.inner();
    let replacements = [
        (inner.is::<DateBinFunc>(), &truncate::DATE_BIN),
        (inner.is::<DateTruncFunc>(), &truncate::DATE_TRUNC),
        (inner.is::<FromUnixtimeFunc>(), &parse::FROM_UNIXTIME),
        (inner.is::<NVLFunc>(), &NVL),
        (inner.is::<NVL2Func>(), &NVL2),
        (inner.is::<ToCharFunc>(), &format::TO_CHAR),
        (inner.is::<ToDateFunc>(), &parse::TO_DATE),
        (inner.is::<ToLocalTimeFunc>(), &cast::TO_LOCAL_TIME),
        (inner.is::<ToTimeFunc>(), &parse::TO_TIME),
        (inner.is::<ToTimestampFunc>(), &parse::TO_TIMESTAMP),
        (inner.is::<ToTimestampSecondsFunc>(), &parse::TO_TIMESTAMP_SECONDS),
        (inner.is::<ToTimestampMillisFunc>(), &parse::TO_TIMESTAMP_MILLIS),
        (inner.is::<ToTimestampMicrosFunc>(), &parse::TO_TIMESTAMP_MICROS),
        (inner.is::<ToTimestampNanosFunc>(), &parse::TO_TIMESTAMP_NANOS),
        (inner.is::<ToUnixtimeFunc>(), &parse::TO_UNIXTIME),
    ];
    replacements.into_iter().find_map(|(is_it, ours)| is_it.then_some(ours))
}

/// Replaces those of a session's functions that are still DataFusion's own, and adds `timezone`.
pub fn register(state: &mut SessionState) -> Result<()> {
    let functions =
        state.scalar_functions().iter().map(|(name, function)| (name.as_str(), function));
    for function in in_place_of(functions.collect(), &time_zone(state.config_options())) {
        state.register_udf(function)?;
    }
    Ok(())
}

/// Likewise for a session that is yet to be built.
pub fn add_to(builder: &mut SessionStateBuilder) {
    let zone = time_zone(builder.config().get_or_insert_default().options());
    let functions = builder.scalar_functions().get_or_insert_default();
    let named = functions.iter().flat_map(|function| {
        let aliases = function.aliases().iter().map(String::as_str);
        aliases.chain([function.name()]).map(move |name| (name, function))
    });
    let ours = in_place_of(named.collect(), &zone);
    functions.extend(ours);
}

fn in_place_of(functions: HashMap<&str, &Arc<ScalarUDF>>, zone: &str) -> Vec<Arc<ScalarUDF>> {
    let ours = functions.iter().filter_map(|(&name, function)| match name {
        // DataFusion has one function for both kinds of pattern.
        "date_format" => replacement(function).map(|_| &format::DATE_FORMAT),
        _ => replacement(function).filter(|_| name == function.name()),
    });
    let added = (!functions.contains_key("timezone")).then_some(&cast::TIMEZONE);
    ours.chain(added).map(|definition| Arc::new(definition.in_zone(zone))).collect()
}

/// The functions that only type resolution puts into a plan.
pub fn internal() -> [ScalarUDF; 7] {
    use super::time::arithmetic::{ADD_DAYS, ADD_INTERVAL, INTERVAL_PART};
    use super::uuid::{FROM_TEXT, TO_TEXT};
    [&FROM_TEXT, &TO_TEXT, &cast::CAST, &cast::TRY_CAST, &ADD_DAYS, &ADD_INTERVAL, &INTERVAL_PART]
        .map(|definition| definition.in_zone("UTC"))
}
