//! Mutations that keep enough of an input's structure for it to get past the first checks.

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

/// Applies one of libFuzzer's own mutations.
pub fn bytes(part: &mut Vec<u8>) {
    let size = part.len();
    part.resize(size + 64, 0);
    let mutated = libfuzzer_sys::fuzzer_mutate(part, size, size + 64);
    part.truncate(mutated);
}

/// Changes one value in JSON text, or else its bytes.
pub fn json(text: &mut Vec<u8>, rng: &mut StdRng) {
    match serde_json::from_slice::<Value>(text) {
        Ok(mut root) if rng.random_ratio(15, 16) => {
            let other = descend(&mut root, rng).clone();
            change(descend(&mut root, rng), other, rng);
            *text = root.to_string().into();
        }
        _ => bytes(text),
    }
}

fn descend<'a>(value: &'a mut Value, rng: &mut StdRng) -> &'a mut Value {
    if rng.random_ratio(1, 8) || children(value).is_empty() {
        return value;
    }
    let mut children = children(value);
    descend(children.swap_remove(rng.random_range(0..children.len())), rng)
}

fn children(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(members) => members.values_mut().collect(),
        _ => Vec::new(),
    }
}

fn change(value: &mut Value, other: Value, rng: &mut StdRng) {
    const NUMBERS: [i64; 9] = [0, 1, 2, 3, -1, 1000, i32::MAX as i64, i64::MAX, i64::MIN];
    const WORDS: &str = "null boolean int long float double string bytes binary uuid date time \
        timestamp timestamptz_ns variant unknown fixed[1] decimal(38,38) decimal(1,-9) geometry \
        identity void bucket[1] truncate[9] year month day hour 2024-01-01 00:00:01 1.5 ff";
    match (rng.random_range(0..8), value) {
        (0, value) => *value = other,
        (1, value) => {
            *value = [json!(["null", value.clone()]), Value::Null, json!(0.1)]
                [rng.random_range(0..3)]
            .take()
        }
        (2..5, Value::String(text)) => {
            let words: Vec<&str> = WORDS.split_whitespace().collect();
            *text = words.choose(rng).unwrap().to_string();
        }
        (_, Value::String(text)) => {
            let mut changed = text.clone().into_bytes();
            bytes(&mut changed);
            *text = String::from_utf8_lossy(&changed).into();
        }
        (_, Value::Bool(flag)) => *flag = !*flag,
        (2..5, Value::Array(items)) if !items.is_empty() => {
            items.remove(rng.random_range(0..items.len()));
        }
        (_, Value::Array(items)) => items.push(items.choose(rng).cloned().unwrap_or(other)),
        (2, Value::Object(members)) => drop(members.insert("initial-default".into(), other)),
        (_, Value::Object(members)) => members.retain(|_, _| rng.random_ratio(5, 6)),
        (_, value) => *value = NUMBERS[rng.random_range(0..NUMBERS.len())].into(),
    }
}

/// Hands a mutated input back to libFuzzer.
pub fn finish(mutated: &[u8], buffer: &mut [u8], max_size: usize) -> usize {
    let size = mutated.len().min(max_size);
    buffer[..size].copy_from_slice(&mutated[..size]);
    size
}
