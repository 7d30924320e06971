//! Checking that bytes are a geometry in ISO well-known binary, which other engines will parse.

const MAX_DEPTH: usize = 64;

pub(super) fn is_valid(mut bytes: &[u8]) -> bool {
    skip_geometry(&mut bytes, 0).is_some() && bytes.is_empty()
}

fn skip_geometry(bytes: &mut &[u8], depth: usize) -> Option<()> {
    let read = match *bytes.split_off_first()? {
        0 => u32::from_be_bytes,
        1 => u32::from_le_bytes,
        _ => return None,
    };
    let number = |bytes: &mut &[u8]| Some(read(bytes.split_off(..4)?.try_into().ok()?) as usize);
    let code = number(bytes)?;
    // XY, XYZ, XYM and XYZM.
    let point_bytes = [16, 24, 24, 32].get(code / 1000)?;
    let skip_points = |bytes: &mut &[u8], count: usize| {
        bytes.split_off(..count.checked_mul(*point_bytes)?).map(drop)
    };
    let skip_line = |bytes: &mut &[u8]| number(bytes).and_then(|count| skip_points(bytes, count));
    match code % 1000 {
        1 => skip_points(bytes, 1),
        2 => skip_line(bytes),
        3 => (0..number(bytes)?).try_for_each(|_| skip_line(bytes)),
        4..=7 if depth < MAX_DEPTH => {
            (0..number(bytes)?).try_for_each(|_| skip_geometry(bytes, depth + 1))
        }
        _ => None,
    }
}
