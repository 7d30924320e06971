//! The counts and bounds in manifests.

use std::sync::Arc;

use arrow::array::{
    BinaryArray, Decimal128Array, Float64Array, Int32Array, ListArray, StringArray, StructArray,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field as ArrowField, Int32Type};
use iceberg_core::manifest::ColumnMetrics;

use super::*;

async fn metrics_of(ty: Type, values: ArrayRef, mode: &str) -> ColumnMetrics {
    let settings = properties(&[("write.metadata.metrics.column.c", mode)]);
    let (_folder, table) = create(definition(&[("c", ty)]).with_properties(settings)).await;
    let files = data_files(&table.append([batch([("c", values)])]).await.unwrap()).await;
    files[0].column_metrics(1).unwrap().clone()
}

async fn text_bounds(values: &[&str], mode: &str) -> [Option<String>; 2] {
    let metrics =
        metrics_of(Type::String, Arc::new(StringArray::from(values.to_vec())), mode).await;
    [metrics.lower_bound, metrics.upper_bound]
        .map(|bound| bound.map(|bytes| String::from_utf8(bytes).unwrap()))
}

#[tokio::test]
async fn a_shortened_upper_bound_is_rounded_up() {
    for (value, lower, upper) in [
        ("abz", "ab", Some("ac")),
        ("ab", "ab", Some("ab")),
        ("日本語", "日本", Some("日札")),
        ("a\u{d7ff}z", "a\u{d7ff}", Some("a\u{e000}")),
        ("a\u{10ffff}z", "a\u{10ffff}", Some("b")),
        ("\u{10ffff}\u{10ffff}z", "\u{10ffff}\u{10ffff}", None),
    ] {
        assert_eq!(
            text_bounds(&[value], "truncate(2)").await,
            [Some(lower.to_owned()), upper.map(str::to_owned)]
        );
    }
    let bytes = |value: &[u8]| {
        metrics_of(Type::Binary, Arc::new(BinaryArray::from(vec![value])), "truncate(2)")
    };
    assert_eq!(bytes(&[1, 255, 7]).await.upper_bound, Some(vec![2]));
    assert_eq!(bytes(&[255, 255, 7]).await.upper_bound, None);
}

#[tokio::test]
async fn full_bounds_outlast_the_limit_of_parquet_statistics() {
    let long = "x".repeat(200);
    assert_eq!(text_bounds(&[&long], "full").await, [Some(long.clone()), Some(long.clone())]);
    let wide = "😀".repeat(40);
    assert_eq!(
        text_bounds(&[&wide], "truncate(16)").await,
        [Some("😀".repeat(16)), Some("😀".repeat(15) + "😁")]
    );
}

#[tokio::test]
async fn float_bounds_leave_nan_out_and_keep_the_sign_of_zero() {
    let measure = |values: Vec<Option<f64>>| {
        metrics_of(Type::Double, Arc::new(Float64Array::from(values)), "full")
    };
    let bytes = |value: f64| Some(value.to_le_bytes().to_vec());
    let mixed = measure(vec![Some(f64::NAN), Some(1.0), None, Some(0.0)]).await;
    assert_eq!((mixed.value_count, mixed.null_count, mixed.nan_count), (Some(4), Some(1), Some(1)));
    assert_eq!((mixed.lower_bound, mixed.upper_bound), (bytes(0.0), bytes(1.0)));
    let zeros = measure(vec![Some(0.0), Some(-0.0)]).await;
    assert_eq!(
        (zeros.lower_bound, zeros.upper_bound, zeros.nan_count),
        (bytes(-0.0), bytes(0.0), Some(0))
    );
    let only_nan = measure(vec![Some(f64::NAN)]).await;
    assert_eq!(
        (only_nan.lower_bound, only_nan.upper_bound, only_nan.nan_count),
        (None, None, Some(1))
    );
}

#[tokio::test]
async fn decimal_bounds_are_the_shortest_big_endian_bytes_at_every_width() {
    for precision in [9, 18, 38] {
        let values =
            Decimal128Array::from(vec![128, -128]).with_precision_and_scale(precision, 2).unwrap();
        let metrics =
            metrics_of(Type::Decimal { precision, scale: 2 }, Arc::new(values), "full").await;
        assert_eq!(
            (metrics.lower_bound, metrics.upper_bound),
            (Some(vec![0x80]), Some(vec![0x00, 0x80]))
        );
    }
}

#[tokio::test]
async fn modes_limit_what_is_recorded() {
    let measure =
        |mode| metrics_of(Type::Int, Arc::new(Int32Array::from(vec![Some(34), None])), mode);
    let counts = measure("counts").await;
    assert_eq!(
        (counts.value_count, counts.null_count, counts.lower_bound),
        (Some(2), Some(1), None)
    );
    let none = measure("none").await;
    assert_eq!((none.value_count, none.null_count, none.upper_bound), (None, None, None));
    assert_eq!(measure("truncate(1)").await.lower_bound, Some(vec![34, 0, 0, 0]));
}

#[tokio::test]
async fn a_field_under_a_null_struct_counts_as_null_and_list_elements_have_no_bounds() {
    let point = Type::Struct(vec![Field::required(0, "x", Type::Double)]);
    let list = Type::List(Box::new(Field::optional(0, "element", Type::Int)));
    let (_folder, table) = create(definition(&[("point", point), ("list", list)])).await;
    let points = StructArray::new(
        vec![ArrowField::new("x", DataType::Float64, false)].into(),
        vec![Arc::new(Float64Array::from(vec![2.0, f64::NAN, 99.0]))],
        Some(NullBuffer::from(vec![true, false, false])),
    );
    let lists = ListArray::from_iter_primitive::<Int32Type, _, _>([
        Some(vec![Some(1)]),
        None,
        Some(vec![]),
    ]);
    let table = table
        .append([batch([("point", Arc::new(points)), ("list", Arc::new(lists))])])
        .await
        .unwrap();
    let file = data_files(&table).await.remove(0);
    let x = file.column_metrics(3).unwrap();
    assert_eq!(
        (x.null_count, x.nan_count, x.upper_bound.clone()),
        (Some(2), Some(0), Some(2f64.to_le_bytes().to_vec()))
    );
    let element = file.column_metrics(4).unwrap();
    assert_eq!(
        (element.column_size.is_some(), element.null_count, &element.lower_bound),
        (true, None, &None)
    );
}
