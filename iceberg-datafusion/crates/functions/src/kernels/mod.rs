//! The vectorised functions that the [library](crate::library) is written over. There, each is `kernel.NAME`.

mod arithmetic;
mod counts;
mod dates;
mod float_places;
mod format;
mod hash;
mod json;
pub mod lambdas;
mod lists;
mod maps;
mod numbers;
mod regex;
mod render;
mod row;
pub mod spark_cast;
mod text;
mod values;

use std::sync::Arc;

use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use datafusion_spark::function::{bitwise, datetime, hash as hashes, math, string, url};

pub use self::dates::SCALE_INTERVAL;
pub use self::float_places::{ROUND_FLOAT, TRUNC_FLOAT};
pub use self::lists::{FIELD_OF_EACH, POSITIONS};
pub use self::values::{FIRST, ORDER_KEY};
use crate::definition::Definition;

/// What the library writes before the name of a kernel.
pub const PREFIX: &str = "kernel.";

fn definitions() -> impl Iterator<Item = &'static Definition> {
    let tables: [&[Definition]; 14] = [
        arithmetic::KERNELS,
        counts::KERNELS,
        dates::KERNELS,
        format::KERNELS,
        hash::KERNELS,
        json::path::KERNELS,
        json::read::KERNELS,
        lists::KERNELS,
        maps::KERNELS,
        numbers::KERNELS,
        regex::KERNELS,
        render::KERNELS,
        text::KERNELS,
        values::KERNELS,
    ];
    let parsers = crate::time::parse::KERNELS;
    let named = [
        &SCALE_INTERVAL,
        &FIELD_OF_EACH,
        &FIRST,
        &ROUND_FLOAT,
        &TRUNC_FLOAT,
        &POSITIONS,
        &ORDER_KEY,
        &crate::json::AS_TEXT,
        &crate::json::SORT_KEY,
    ];
    (tables.into_iter().flatten().chain(parsers).chain(named))
        .chain([&spark_cast::CAST, &spark_cast::TRY_CAST])
}

/// Those of datafusion-spark's functions that give Spark's values.
fn from_datafusion_spark() -> impl Iterator<Item = Arc<ScalarUDF>> {
    let functions = [
        bitwise::bit_count,
        bitwise::bit_get,
        bitwise::shiftleft,
        bitwise::shiftright,
        bitwise::shiftrightunsigned,
        datetime::last_day,
        datetime::next_day,
        hashes::crc32,
        hashes::sha1,
        hashes::sha2,
        hashes::xxhash64,
        math::bin,
        math::expm1,
        math::hex,
        math::hypot,
        math::rint,
        math::unhex,
        math::width_bucket,
        string::luhn_check,
        string::soundex,
        url::parse_url,
        url::try_parse_url,
        url::try_url_decode,
        url::url_decode,
        url::url_encode,
    ];
    functions.into_iter().map(|function| function())
}

/// The scalar kernel of this name, for a session in `zone`.
pub fn scalar(name: &str, zone: &str) -> Option<Arc<ScalarUDF>> {
    let own = definitions().find(|definition| definition.names[0] == name);
    own.map(|definition| Arc::new(definition.in_zone(zone)))
        .or_else(|| from_datafusion_spark().find(|function| function.name() == name))
}

/// All scalar kernels, for a session in UTC.
pub fn scalars() -> impl Iterator<Item = Arc<ScalarUDF>> {
    definitions()
        .map(|definition| Arc::new(definition.in_zone("UTC")))
        .chain(from_datafusion_spark())
}

/// The aggregate kernel of this name.
pub fn aggregate(name: &str) -> Option<Arc<AggregateUDF>> {
    (name == counts::NAME).then(counts::value_counts)
}

#[cfg(test)]
mod tests {
    use datafusion::execution::SessionStateDefaults;
    use itertools::Itertools;

    /// Rules and the cluster tell functions apart by name.
    #[test]
    fn no_two_functions_share_a_name() {
        let all =
            SessionStateDefaults::default_scalar_functions().into_iter().chain(super::scalars());
        let names = all.flat_map(|it| [&[it.name().to_owned()], it.aliases()].concat());
        assert_eq!(names.duplicates().collect_vec(), Vec::<String>::new());
    }
}
