//! Batches whose columns differ from the table's in name, order, layout or type.

use std::sync::Arc;

use arrow::array::{
    Array, BooleanArray, Date32Array, Decimal128Array, DictionaryArray, Float64Array, Int8Array,
    Int32Array, Int64Array, LargeListArray, LargeStringArray, ListArray, StringArray, StructArray,
    TimestampNanosecondArray, TimestampSecondArray, UInt64Array,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field as ArrowField, Int8Type, Int64Type};
use iceberg_core::spec::Datum;

use super::*;

async fn stored(ty: Type, values: impl Array + 'static) -> Result<String, String> {
    let (_folder, table) = create(definition(&[("c", ty)])).await;
    let table = table
        .append([batch([("c", Arc::new(values))])])
        .await
        .map_err(|error| error.to_string())?;
    Ok(shown(&table).await.join(";"))
}

fn text(value: &str) -> StringArray {
    StringArray::from(vec![value])
}

const MONEY: Type = Type::Decimal { precision: 5, scale: 2 };

#[tokio::test]
async fn other_layouts_and_narrower_types_are_stored() {
    let dictionary: DictionaryArray<Int8Type> = ["x", "y", "x"].into_iter().collect();
    assert_eq!(stored(Type::String, dictionary).await.unwrap(), "x;y;x");
    assert_eq!(stored(Type::String, LargeStringArray::from(vec!["x"])).await.unwrap(), "x");
    assert_eq!(stored(Type::Long, Int8Array::from(vec![-3])).await.unwrap(), "-3");
    assert_eq!(stored(Type::Int, Float64Array::from(vec![-0.0, 7.0])).await.unwrap(), "0;7");
    assert_eq!(stored(MONEY, Float64Array::from(vec![1.005, 0.1])).await.unwrap(), "1.01;0.10");
    assert_eq!(
        stored(Type::Timestamp, TimestampSecondArray::from(vec![1])).await.unwrap(),
        "1970-01-01T00:00:01"
    );
    assert_eq!(
        stored(Type::Timestamp, text("9999-12-31 23:59:59")).await.unwrap(),
        "9999-12-31T23:59:59"
    );
    assert_eq!(
        stored(Type::Uuid, text("f79c3e09-677c-4bbd-a479-3f349cb785e7")).await.unwrap(),
        "f79c3e09677c4bbda4793f349cb785e7"
    );
}

#[tokio::test]
async fn nanoseconds_narrow_downwards() {
    let narrowed =
        stored(Type::Timestamp, TimestampNanosecondArray::from(vec![-1, 1999])).await.unwrap();
    assert_eq!(narrowed, "1969-12-31T23:59:59.999999;1970-01-01T00:00:00.000001");
}

#[tokio::test]
async fn a_value_that_would_change_is_refused_with_the_name_of_its_column() {
    let too_wide = Decimal128Array::from(vec![100_000]).with_precision_and_scale(5, 2).unwrap();
    for refused in [
        stored(Type::Int, Int64Array::from(vec![1 << 31])).await,
        stored(Type::Long, UInt64Array::from(vec![u64::MAX])).await,
        stored(Type::Int, Float64Array::from(vec![1.5])).await,
        stored(Type::Int, Float64Array::from(vec![f64::NAN])).await,
        stored(Type::Int, text("1.5")).await,
        stored(Type::Int, BooleanArray::from(vec![true])).await,
        stored(Type::Float, Float64Array::from(vec![1e300])).await,
        stored(Type::Float, text("1e300")).await,
        stored(MONEY, Int32Array::from(vec![1000])).await,
        stored(MONEY, Float64Array::from(vec![f64::INFINITY])).await,
        stored(MONEY, text("")).await,
        stored(MONEY, too_wide).await,
        stored(Type::Date, TimestampSecondArray::from(vec![1])).await,
        stored(Type::Date, text("2024-01-01 10:00:00")).await,
        stored(Type::Date, Int32Array::from(vec![1])).await,
        stored(Type::Timestamp, Date32Array::from(vec![i32::MAX])).await,
        stored(Type::Uuid, text("x")).await,
        stored(Type::Fixed(2), text("abc")).await,
    ] {
        assert!(refused.as_ref().is_err_and(|error| error.contains("column c ")), "{refused:?}");
    }
}

#[tokio::test]
async fn columns_match_by_name_and_absent_ones_get_their_write_default() {
    let fields = vec![
        Field::required(1, "Id", Type::Int),
        Field::optional(2, "note", Type::String),
        Field::required(3, "tier", Type::Int).with_write_default(&Datum::Int(2)).unwrap(),
    ];
    let creation = TableCreation::new(Schema::new(fields).unwrap());
    let (_folder, table) =
        create(creation.with_properties(properties(&[("format-version", "3")]))).await;
    let one = || Arc::new(Int32Array::from(vec![1])) as ArrayRef;
    let table = table
        .append([batch([("id", one())]), batch([("tier", one()), ("note", one()), ("Id", one())])])
        .await
        .unwrap();
    assert_eq!(shown(&table).await, ["1||2", "1|1|1"]);

    let refusal = async |rows| table.append([rows]).await.unwrap_err().to_string();
    assert_eq!(
        refusal(batch([("note", one())])).await,
        "column Id is required, and cannot be NULL"
    );
    assert_eq!(
        refusal(batch([("id", one()), ("nope", one())])).await,
        "the table has no column nope"
    );
    assert_eq!(
        refusal(batch([("id", one()), ("ID", one())])).await,
        "column ID of the table is given twice"
    );
}

#[tokio::test]
async fn nested_values_convert_only_where_they_are_present() {
    let point = || {
        Type::Struct(vec![Field::required(0, "x", Type::Int), Field::optional(0, "y", Type::Int)])
    };
    let points = |x: Vec<Option<&str>>| {
        let fields = vec![
            ArrowField::new("y", DataType::Int64, true),
            ArrowField::new("x", DataType::Utf8, true),
        ];
        let columns: Vec<ArrayRef> =
            vec![Arc::new(Int64Array::from(vec![2, i64::MAX])), Arc::new(StringArray::from(x))];
        StructArray::new(fields.into(), columns, Some(NullBuffer::from(vec![true, false])))
    };
    assert_eq!(
        stored(point(), points(vec![Some("1"), Some("junk")])).await.unwrap(),
        "{x: 1, y: 2};"
    );
    assert_eq!(
        stored(point(), points(vec![None, None])).await.unwrap_err(),
        "column c.x is required, and cannot be NULL"
    );

    let ints = || Type::List(Box::new(Field::required(0, "element", Type::Int)));
    let items = [Some(vec![Some(i64::MAX), None]), Some(vec![Some(1), Some(2)]), None];
    assert_eq!(
        stored(
            ints(),
            ListArray::from_iter_primitive::<Int64Type, _, _>(items.clone()).slice(1, 2)
        )
        .await
        .unwrap(),
        "[1, 2];"
    );
    let large = LargeListArray::from_iter_primitive::<Int64Type, _, _>([Some(vec![Some(1), None])]);
    assert_eq!(
        stored(ints(), large).await.unwrap_err(),
        "column c.element is required, and cannot be NULL"
    );
}
