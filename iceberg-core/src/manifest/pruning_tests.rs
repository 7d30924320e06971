use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::expr::Comparison::*;
use crate::expr::*;
use crate::manifest::{ColumnMetrics, DataFile, FieldSummary, ManifestFile};
use crate::spec::{Datum, Field, PartitionField, PartitionSpec, Transform, Type};

fn column(ty: &Type) -> Column {
    Column::of(&Field::optional(1, "c", ty.clone()))
}

fn compare(ty: &Type, comparison: Comparison, text: &str) -> Predicate {
    column(ty).compare(comparison, Datum::parse(text, ty).unwrap()).unwrap()
}

fn spec(transform: Transform) -> PartitionSpec {
    PartitionSpec::new(vec![PartitionField::new(1, "p", transform)])
}

fn in_partition(filter: &Predicate, transform: Transform, value: Option<Datum>) -> Rows {
    filter.rows_in_file(
        &DataFile { partition: vec![value], record_count: 9, ..DataFile::default() },
        &spec(transform),
    )
}

fn bounds<'a>(
    values: impl Iterator<Item = &'a Datum> + Clone,
) -> (Option<Vec<u8>>, Option<Vec<u8>>) {
    let ordered = values.filter(|value| !value.is_nan());
    (ordered.clone().min().map(Datum::to_bytes), ordered.max().map(Datum::to_bytes))
}

fn metrics(field_id: i32, values: &[Option<Datum>]) -> ColumnMetrics {
    let (lower_bound, upper_bound) = bounds(values.iter().flatten());
    ColumnMetrics {
        field_id,
        column_size: None,
        value_count: Some(values.len() as u64),
        null_count: Some(values.iter().filter(|value| value.is_none()).count() as u64),
        nan_count: Some(values.iter().flatten().filter(|value| value.is_nan()).count() as u64),
        lower_bound,
        upper_bound,
    }
}

fn in_file(filter: &Predicate, metrics: ColumnMetrics) -> Rows {
    let file = DataFile {
        record_count: metrics.value_count.unwrap_or(9),
        metrics: vec![metrics],
        ..DataFile::default()
    };
    filter.rows_in_file(&file, &PartitionSpec::default())
}

#[test]
fn a_range_keeps_the_period_that_it_ends_in() {
    let before = compare(&Type::Timestamp, Lt, "2025-02-15T00:00:00");
    let rows = [660, 661, 662]
        .map(|month| in_partition(&before, Transform::Month, Some(Datum::Int(month))));
    assert_eq!(rows, [Rows::All, Rows::Some, Rows::None]);
}

#[test]
fn a_period_before_1970_may_be_one_too_high() {
    let moment = compare(&Type::Timestamp, Eq, "1969-12-31T23:00:00");
    let rows =
        [-2, -1, 0, 1].map(|day| in_partition(&moment, Transform::Day, Some(Datum::Int(day))));
    assert_eq!(rows, [Rows::None, Rows::Some, Rows::Some, Rows::None]);
}

#[test]
fn negation_prunes_only_what_it_proves() {
    let own_bucket = Transform::Bucket(16).apply(&Datum::Int(34), &Type::Int).unwrap();
    assert_eq!(
        in_partition(&compare(&Type::Int, NotEq, "34"), Transform::Bucket(16), own_bucket),
        Rows::Some
    );
    assert_eq!(
        in_partition(&compare(&Type::Int, Eq, "34"), Transform::Bucket(16), Some(Datum::Int(4))),
        Rows::None
    );
    let starts = |prefix| column(&Type::String).starts_with(prefix).unwrap();
    let in_ab =
        |filter| in_partition(&filter, Transform::Truncate(2), Some(Datum::String("ab".into())));
    assert_eq!(
        [!starts("abc"), !starts("ab"), starts("b")].map(in_ab),
        [Rows::Some, Rows::None, Rows::None]
    );
}

#[test]
fn void_and_unknown_transforms_prune_nothing() {
    for transform in [Transform::Void, Transform::Unknown("later".into())] {
        assert_eq!(in_partition(&compare(&Type::Int, Eq, "1"), transform, None), Rows::Some);
    }
    assert_eq!(in_partition(&compare(&Type::Int, Eq, "1"), Transform::Bucket(2), None), Rows::None);
}

#[test]
fn absent_metrics_are_unknown() {
    for filter in
        [compare(&Type::Int, Eq, "1"), column(&Type::Int).is_null(), !column(&Type::Int).is_null()]
    {
        assert_eq!(
            in_file(&filter, ColumnMetrics { field_id: 1, ..ColumnMetrics::default() }),
            Rows::Some
        );
    }
}

#[test]
fn bounds_leave_out_nan_and_null() {
    let above = compare(&Type::Double, Gt, "5");
    let with_nan = metrics(1, &[Some(Datum::Double(1.0)), Some(Datum::Double(f64::NAN))]);
    assert_eq!(in_file(&above, with_nan.clone()), Rows::Some);
    assert_eq!(in_file(&above, ColumnMetrics { nan_count: None, ..with_nan }), Rows::Some);
    assert_eq!(in_file(&above, metrics(1, &[Some(Datum::Double(1.0))])), Rows::None);
    let two = compare(&Type::Int, Eq, "2");
    assert_eq!(in_file(&two, metrics(1, &[Some(Datum::Int(2)), None])), Rows::Some);
    assert_eq!(in_file(&two, metrics(1, &[Some(Datum::Int(2))])), Rows::All);
}

#[test]
fn uuids_prune_only_where_signed_and_unsigned_order_agree() {
    let uuid = |first: u8| Datum::Uuid(uuid::Uuid::from_u128(u128::from(first) << 120));
    let rows = |lower: u8, upper: u8, wanted: u8| {
        let (lower_bound, upper_bound) =
            (Some(uuid(lower).to_bytes()), Some(uuid(upper).to_bytes()));
        let metrics =
            ColumnMetrics { field_id: 1, lower_bound, upper_bound, ..ColumnMetrics::default() };
        in_file(&column(&Type::Uuid).compare(Eq, uuid(wanted)).unwrap(), metrics)
    };
    assert_eq!(
        [rows(0x80, 0x7f, 0x10), rows(0x7f, 0x80, 0x10), rows(0x20, 0x30, 0x10)],
        [Rows::Some, Rows::Some, Rows::None]
    );
}

/// A filter with its own, row by row, meaning.
#[derive(Clone, Debug)]
enum Filter {
    Compare(usize, Comparison, Datum),
    In(usize, Vec<Datum>),
    IsNull(usize),
    IsNan(usize),
    StartsWith(usize, String),
    Not(Box<Filter>),
    And(Box<Filter>, Box<Filter>),
    Or(Box<Filter>, Box<Filter>),
}

impl Filter {
    fn predicate(&self, types: &[Type]) -> Predicate {
        let column = |position: &usize| {
            Column::of(&Field::optional(*position as i32 + 1, "c", types[*position].clone()))
        };
        match self {
            Self::Compare(at, comparison, value) => {
                column(at).compare(*comparison, value.clone()).unwrap()
            }
            Self::In(at, values) => column(at).is_in(values.clone()).unwrap(),
            Self::IsNull(at) => column(at).is_null(),
            Self::IsNan(at) => column(at).is_nan(),
            Self::StartsWith(at, prefix) => column(at).starts_with(prefix).unwrap(),
            Self::Not(inner) => !inner.predicate(types),
            Self::And(left, right) => left.predicate(types).and(right.predicate(types)),
            Self::Or(left, right) => left.predicate(types).or(right.predicate(types)),
        }
    }

    fn test(&self, row: &[Option<Datum>]) -> Option<bool> {
        let order = |left: &Datum, right: &Datum| match (left, right) {
            (Datum::Double(0.0), Datum::Double(0.0)) => std::cmp::Ordering::Equal,
            _ => left.cmp(right),
        };
        match self {
            Self::Compare(at, comparison, value) => {
                let order = order(row[*at].as_ref()?, value);
                Some(match comparison {
                    Eq => order.is_eq(),
                    NotEq => order.is_ne(),
                    Lt => order.is_lt(),
                    LtEq => order.is_le(),
                    Gt => order.is_gt(),
                    GtEq => order.is_ge(),
                })
            }
            Self::In(at, values) => {
                row[*at].as_ref().map(|own| values.iter().any(|value| order(own, value).is_eq()))
            }
            Self::IsNull(at) => Some(row[*at].is_none()),
            Self::IsNan(at) => row[*at].as_ref().map(Datum::is_nan),
            Self::StartsWith(at, prefix) => {
                row[*at].as_ref().map(|own| own.to_bytes().starts_with(prefix.as_bytes()))
            }
            Self::Not(inner) => inner.test(row).map(|passes| !passes),
            Self::And(left, right) => match (left.test(row), right.test(row)) {
                (Some(false), _) | (_, Some(false)) => Some(false),
                (left, right) => left.and(right),
            },
            Self::Or(left, right) => match (left.test(row), right.test(row)) {
                (Some(true), _) | (_, Some(true)) => Some(true),
                (left, right) => left.and(right),
            },
        }
    }
}

/// Few values, close to each other and to the edges of partitions.
fn values(ty: &Type) -> BoxedStrategy<Datum> {
    let days = || select(vec![-366i64, -365, -31, -1, 0, 1, 31, 365, 19_000]);
    match ty {
        Type::Boolean => any::<bool>().prop_map(Datum::Boolean).boxed(),
        Type::Int => prop_oneof![9 => -7..7, 1 => select(vec![i32::MIN, i32::MAX])]
            .prop_map(Datum::Int)
            .boxed(),
        Type::Long => prop_oneof![9 => -7..7i64, 1 => select(vec![i64::MIN, i64::MAX])]
            .prop_map(Datum::Long)
            .boxed(),
        Type::Double => select(vec![f64::NAN, f64::NEG_INFINITY, -1.5, -0.0, 0.0, 2.5])
            .prop_map(Datum::Double)
            .boxed(),
        Type::Decimal { .. } => (-130..-120i128).prop_map(Datum::Decimal).boxed(),
        Type::Date => {
            (days(), -1..2i64).prop_map(|(day, step)| Datum::Int((day + step) as i32)).boxed()
        }
        Type::String => "[ab語]{0,4}".prop_map(Datum::String).boxed(),
        Type::Binary => {
            prop::collection::vec(select(vec![0u8, 255]), 0..4).prop_map(Datum::Bytes).boxed()
        }
        Type::Uuid => select(vec![0, 1 << 63, 1 << 100, 1 << 127, u128::MAX])
            .prop_map(|bits| Datum::Uuid(uuid::Uuid::from_u128(bits)))
            .boxed(),
        _ => {
            let day = ty.units_per_day().unwrap();
            (days(), -1..2i64, -1..2i64)
                .prop_map(move |(days, hours, step)| {
                    Datum::Long(days * day + hours * day / 24 + step)
                })
                .boxed()
        }
    }
}

fn filters(types: Vec<Type>) -> impl Strategy<Value = Filter> {
    let leaf = (0..types.len()).prop_flat_map(move |at| {
        let value = || values(&types[at]);
        let special = match types[at] {
            Type::String => "[ab語]{0,3}".prop_map(move |prefix| Filter::StartsWith(at, prefix)).boxed(),
            Type::Double => Just(Filter::IsNan(at)).boxed(),
            _ => Just(Filter::IsNull(at)).boxed(),
        };
        prop_oneof![
            4 => (select(vec![Eq, NotEq, Lt, LtEq, Gt, GtEq]), value()).prop_map(move |(how, value)| Filter::Compare(at, how, value)),
            1 => prop::collection::vec(value(), 1..4).prop_map(move |values| Filter::In(at, values)),
            1 => special,
        ]
    });
    leaf.prop_recursive(3, 6, 2, |inner| {
        prop_oneof![
            inner.clone().prop_map(|inner| Filter::Not(inner.into())),
            (inner.clone(), inner.clone())
                .prop_map(|(left, right)| Filter::And(left.into(), right.into())),
            (inner.clone(), inner).prop_map(|(left, right)| Filter::Or(left.into(), right.into())),
        ]
    })
}

type Row = Vec<Option<Datum>>;

fn tables() -> impl Strategy<Value = (Vec<Type>, PartitionSpec, Vec<Row>, Vec<Filter>)> {
    use {Transform::*, Type::*};
    let types = vec![
        Boolean,
        Int,
        Long,
        Double,
        Decimal { precision: 9, scale: 2 },
        Date,
        Timestamp,
        TimestamptzNs,
        String,
        Binary,
        Uuid,
    ];
    prop::collection::vec(select(types), 1..3).prop_flat_map(|types| {
        let fields = types.iter().zip(1..).map(|(ty, id)| {
            let transforms =
                [Identity, Bucket(3), Truncate(2), Truncate(3), Year, Month, Day, Hour, Void];
            let transforms: Vec<_> =
                transforms.into_iter().filter(|transform| transform.accepts(ty)).collect();
            prop::collection::vec(
                select(transforms)
                    .prop_map(move |transform| PartitionField::new(id, "p", transform)),
                0..3,
            )
        });
        let spec =
            fields.collect::<Vec<_>>().prop_map(|fields| PartitionSpec::new(fields.concat()));
        let row: Vec<_> = types.iter().map(|ty| prop::option::weighted(0.85, values(ty))).collect();
        (
            Just(types.clone()),
            spec,
            prop::collection::vec(row, 1..7),
            prop::collection::vec(filters(types), 8),
        )
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn none_and_all_are_always_true((types, spec, rows, filters) in tables(), with_metrics: bool) {
        let source = |field: &PartitionField| field.source_id as usize - 1;
        let partition_of = |row: &Row| -> Row {
            let value = |field: &PartitionField| field.transform.apply_wrapping(row[source(field)].as_ref()?, &types[source(field)]).unwrap();
            spec.fields().iter().map(value).collect()
        };
        let by_partition = itertools::Itertools::into_group_map_by(rows.iter().cloned(), partition_of);
        let summaries = (0..spec.fields().len()).map(|position| {
            let values = || by_partition.keys().map(move |partition| partition[position].as_ref());
            let (lower_bound, upper_bound) = bounds(values().flatten());
            let contains_nan = Some(values().flatten().any(Datum::is_nan));
            FieldSummary { contains_null: values().any(|value| value.is_none()), contains_nan, lower_bound, upper_bound }
        });
        let manifest = ManifestFile { partitions: summaries.collect(), ..ManifestFile::default() };

        for filter in filters {
            let predicate = filter.predicate(&types);
            let holds = |claim, rows: &[Row]| match claim {
                Rows::Some => true,
                claim => rows.iter().all(|row| (filter.test(row) == Some(true)) == (claim == Rows::All)),
            };
            prop_assert!(holds(predicate.rows_in_manifest(&manifest, &spec), &rows), "manifest: {filter:?}");
            for (partition, rows) in &by_partition {
                let column = |at: usize| metrics(at as i32 + 1, &rows.iter().map(|row| row[at].clone()).collect::<Vec<_>>());
                let metrics = (0..types.len()).filter(|_| with_metrics).map(column).collect();
                let file = DataFile { partition: partition.clone(), record_count: rows.len() as u64, metrics, ..DataFile::default() };
                prop_assert!(holds(predicate.rows_in_file(&file, &spec), rows), "file {rows:?}: {filter:?}");
            }
        }
    }
}
