//! Spark's `hash`: a variant of 32-bit Murmur3, which mixes in each of the last bytes by itself.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, Int32Type, TimeUnit};
use datafusion::common::not_impl_err;
use datafusion::error::Result;
use icesql_common::zones::counts;
use icesql_workarounds::canonical;

use super::lists::ranges;
use super::values::arrays;
use crate::definition::Definition;
use crate::type_name;

const SEED: u32 = 42;

pub(super) static KERNELS: &[Definition] = &[Definition {
    names: &["murmur3"],
    takes: "one or more values",
    returns: |types, _| (!types.is_empty()).then_some(DataType::Int32),
    run: |call| {
        let mut hashes = vec![SEED; call.rows];
        for column in arrays(call)? {
            let mix = mixer(&canonical::of(&column)?)?;
            hashes.iter_mut().enumerate().for_each(|(row, hash)| *hash = mix(row, *hash));
        }
        Ok(Arc::new(Int32Array::from_iter_values(hashes.into_iter().map(u32::cast_signed))))
    },
}];

/// Takes a row and the hash so far, and gives the hash with that row's value.
type Mixer = Box<dyn Fn(usize, u32) -> u32>;

fn mixer(values: &ArrayRef) -> Result<Mixer> {
    use DataType::*;
    let mix: Mixer = match values.data_type() {
        Null => Box::new(|_, hash| hash),
        Boolean | Int8 | Int16 | Int32 | Date32 => {
            let values = cast(values, &Int32)?.as_primitive::<Int32Type>().clone();
            Box::new(move |row, hash| murmur3(&values.value(row).to_le_bytes(), hash))
        }
        Int64 | Timestamp(TimeUnit::Microsecond, _) => {
            let values = counts(values)?;
            Box::new(move |row, hash| murmur3(&values.value(row).to_le_bytes(), hash))
        }
        Float32 => {
            let values = values.as_primitive::<Float32Type>().clone();
            Box::new(move |row, hash| murmur3(&values.value(row).to_le_bytes(), hash))
        }
        Float64 => {
            let values = values.as_primitive::<Float64Type>().clone();
            Box::new(move |row, hash| murmur3(&values.value(row).to_le_bytes(), hash))
        }
        &Decimal128(precision, _) => {
            let values = values.as_primitive::<Decimal128Type>().clone();
            Box::new(move |row, hash| match values.value(row) {
                narrow if precision <= 18 => murmur3(&(narrow as i64).to_le_bytes(), hash),
                // The fewest bytes that hold the sign too.
                wide => murmur3(
                    &wide.to_be_bytes()
                        [((wide ^ (wide >> 127)).leading_zeros() as usize - 1) / 8..],
                    hash,
                ),
            })
        }
        other if other.is_string() || other.is_binary() => {
            let values = cast(values, &Binary)?.as_binary::<i32>().clone();
            Box::new(move |row, hash| murmur3(values.value(row), hash))
        }
        List(_) => {
            let (ranges, element): (Vec<_>, _) =
                (ranges(values.as_list()).collect(), mixer(values.as_list::<i32>().values())?);
            Box::new(move |row, hash| {
                ranges[row]
                    .clone()
                    .into_iter()
                    .flatten()
                    .fold(hash, |hash, at| element(at as usize, hash))
            })
        }
        Struct(_) => {
            let fields =
                values.as_struct().columns().iter().map(mixer).collect::<Result<Vec<_>>>()?;
            Box::new(move |row, hash| fields.iter().fold(hash, |hash, field| field(row, hash)))
        }
        other => return not_impl_err!("hash of {} is not supported", type_name(other)),
    };
    Ok(match values.nulls().cloned() {
        Some(nulls) => {
            Box::new(move |row, hash| if nulls.is_valid(row) { mix(row, hash) } else { hash })
        }
        None => mix,
    })
}

fn murmur3(bytes: &[u8], seed: u32) -> u32 {
    let (words, rest) = bytes.as_chunks();
    let words = words.iter().copied().map(u32::from_le_bytes);
    let hash = words
        .chain(rest.iter().map(|byte| i32::from(byte.cast_signed()).cast_unsigned()))
        .fold(seed, |hash, word| {
            let word = word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
            (hash ^ word).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
        });
    let hash = hash ^ bytes.len() as u32;
    let hash = (hash ^ (hash >> 16)).wrapping_mul(0x85eb_ca6b);
    let hash = (hash ^ (hash >> 13)).wrapping_mul(0xc2b2_ae35);
    hash ^ (hash >> 16)
}
