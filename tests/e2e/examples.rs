//! Runs the examples' own tests here, which spares linking a test program for each.

#[path = "../../iceberg-core/examples/append_and_plan.rs"]
mod append_and_plan;
#[path = "../../iceberg-datafusion/examples/catalog.rs"]
mod catalog;
#[path = "../../iceberg-datafusion/examples/full_sql.rs"]
mod full_sql;
#[allow(dead_code, reason = "its main reads the command line")]
#[path = "../../iceberg-datafusion/examples/one_table.rs"]
mod one_table;
#[path = "../../iceberg-datafusion/examples/time_travel.rs"]
mod time_travel;
