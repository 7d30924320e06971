//! Runs each file in `tests/slt` as a test of its name.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("slt")
}

macro_rules! files {
    ($($name:ident)*) => {
        $(#[tokio::test(flavor = "multi_thread")]
        async fn $name() {
            if let Err(failures) = tests::run_slt(&folder().join(concat!(stringify!($name), ".slt"))).await {
                panic!("{failures}");
            }
        })*

        #[test]
        fn every_file_is_listed() {
            let found = folder().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
            let listed = [$(concat!(stringify!($name), ".slt").into()),*];
            assert_eq!(BTreeSet::from_iter(found), BTreeSet::from(listed));
        }
    };
}

files! {
    aggregates arithmetic assignment binding casts changelog changes compaction conditions correlation ddl
    delete_update dialects equality expressions functions geospatial grouping insert joins literals maintenance materialized_views
    merge migration names nested operators plans postgres prepared schema_evolution serializability shapes structs subqueries
    system_tables temporary time_travel time_zones times transactions transforms upstream_fixes variables views wap
}
