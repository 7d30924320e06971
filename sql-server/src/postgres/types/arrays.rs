//! Arrays of one dimension.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::{Buf, BufMut, BytesMut};
use iceberg_datafusion::arrow::array::{Array, ArrayRef, ListArray};
use iceberg_datafusion::arrow::buffer::OffsetBuffer;
use iceberg_datafusion::arrow::datatypes::Field;

use super::decode::{Values, bad_text, each, utf8};
use super::encode::{Writer, put_bytes};
use super::{Cells, Format};
use crate::postgres::error::{PgError, Result, code};

pub(super) fn writer(
    lists: &ListArray,
    cells: impl Fn(&ArrayRef) -> Result<Cells>,
    element_oid: u32,
    format: Format,
) -> Result<Writer> {
    let offsets = lists.offsets().clone();
    let (first, last) = (offsets[0] as usize, offsets[lists.len()] as usize);
    let cells = cells(&lists.values().slice(first, last - first))?;
    Ok(Box::new(move |row, out| {
        let mut elements = offsets[row] as usize - first..offsets[row + 1] as usize - first;
        if format == Format::Binary {
            out.put_i32((!elements.is_empty()).into());
            out.put_i32(elements.clone().any(|at| cells.is_null(at)).into());
            out.put_u32(element_oid);
            if !elements.is_empty() {
                out.put_i32(elements.len() as i32);
                out.put_i32(1);
            }
            return elements.try_for_each(|at| cells.write_field(at, out));
        }
        let mut value = BytesMut::new();
        out.put_u8(b'{');
        for at in elements.clone() {
            out.put_slice(if at == elements.start { b"" } else { b"," });
            value.clear();
            match cells.write(at, &mut value)? {
                true => put_element(&value, out),
                false => out.put_slice(b"NULL"),
            }
        }
        put_bytes(out, b"}")
    }))
}

fn put_element(value: &[u8], out: &mut BytesMut) {
    let is_special = |byte: &u8| b"{},\"\\ \t\n\r\x0b\x0c".contains(byte);
    if !(value.is_empty() || value.eq_ignore_ascii_case(b"null") || value.iter().any(is_special)) {
        return out.put_slice(value);
    }
    out.put_u8(b'"');
    for &byte in value {
        out.put_slice(&[b'\\', byte][usize::from(!b"\"\\".contains(&byte))..]);
    }
    out.put_u8(b'"');
}

type Elements<'a> = Vec<Option<Cow<'a, [u8]>>>;

pub(super) fn decode(
    values: &Values<'_>,
    format: Format,
    target: Option<&Field>,
    decode: impl Fn(&Values<'_>) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let arrays = each(values, |bytes| match format {
        Format::Text => Ok(split_array(utf8(bytes)?)?
            .into_iter()
            .map(|text| text.map(|text| text.into_bytes().into()))
            .collect()),
        Format::Binary => split_binary(bytes),
    })?;
    let elements =
        decode(&arrays.iter().flatten().flatten().map(Option::as_deref).collect::<Vec<_>>())?;
    let field = Field::new_list_field(elements.data_type().clone(), true);
    let field =
        field.with_metadata(target.map(|target| target.metadata().clone()).unwrap_or_default());
    let offsets =
        OffsetBuffer::from_lengths(arrays.iter().map(|array| array.as_ref().map_or(0, Vec::len)));
    Ok(Arc::new(ListArray::try_new(
        field.into(),
        offsets,
        elements,
        Some(arrays.iter().map(Option::is_some).collect()),
    )?))
}

fn several_dimensions() -> PgError {
    PgError::new(code::UNSUPPORTED, "an array of several dimensions is not supported; send JSON")
}

/// The elements of `{a,"b c",NULL}`.
pub(in crate::postgres) fn split_array(text: &str) -> Result<Vec<Option<String>>> {
    let invalid = || bad_text(text, "array");
    let inside = text
        .trim()
        .strip_prefix('{')
        .and_then(|rest| rest.strip_suffix('}'))
        .ok_or_else(invalid)?;
    let (mut elements, mut rest) = (Vec::new(), inside.trim_ascii_start().chars().peekable());
    let mut has_more = rest.peek().is_some();
    while has_more {
        while rest.next_if(char::is_ascii_whitespace).is_some() {}
        let is_quoted = rest.next_if_eq(&'"').is_some();
        // `literal` is the length of what was quoted or escaped, and so cannot be trimmed or be NULL.
        let (mut element, mut is_inside, mut literal) = (String::new(), is_quoted, 0);
        has_more = loop {
            match rest.next() {
                None if is_inside => return Err(invalid()),
                None => break false,
                Some(',') if !is_inside => break true,
                Some('"') if is_inside => (is_inside, literal) = (false, element.len()),
                Some(c) if is_quoted && !is_inside && c.is_ascii_whitespace() => {}
                Some(_) if is_quoted && !is_inside => return Err(invalid()),
                Some('{') if !is_inside => return Err(several_dimensions()),
                Some('}' | '"') if !is_inside => return Err(invalid()),
                Some('\\') => {
                    element.push(rest.next().ok_or_else(invalid)?);
                    literal = element.len();
                }
                Some(c) => element.push(c),
            }
        };
        element.truncate(element.trim_ascii_end().len().max(literal));
        if element.is_empty() && !is_quoted {
            return Err(invalid());
        }
        elements.push(
            (is_quoted || literal > 0 || !element.eq_ignore_ascii_case("null")).then_some(element),
        );
    }
    Ok(elements)
}

fn split_binary(mut bytes: &[u8]) -> Result<Elements<'_>> {
    let invalid = || PgError::new(code::BAD_BINARY, "the bytes are not an array in binary form");
    let number = |bytes: &mut &[u8]| bytes.try_get_i32().map_err(|_| invalid());
    let (dimensions, _has_null, _element_oid) =
        (number(&mut bytes)?, number(&mut bytes)?, number(&mut bytes)?);
    let (count, _lower_bound) = match dimensions {
        0 => (0, 1),
        1 => (number(&mut bytes)?, number(&mut bytes)?),
        _ => return Err(several_dimensions()),
    };
    let mut elements = Vec::new();
    for _ in 0..count {
        let size = usize::try_from(number(&mut bytes)?).ok();
        elements.push(
            size.map(|size| bytes.split_off(..size).map(Cow::Borrowed).ok_or_else(invalid))
                .transpose()?,
        );
    }
    if bytes.is_empty() { Ok(elements) } else { Err(invalid()) }
}
