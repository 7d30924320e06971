//! Avro's binary encoding, read in place.

use super::{Decoded, Malformed, Node};

/// A value that is not a collection. `Null` also stands for one that was skipped.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Value<'a> {
    #[default]
    Null,
    Integer(i64),
    Float(f64),
    Bytes(&'a [u8]),
}

impl<'a> Value<'a> {
    #[inline]
    pub(crate) fn integer(self) -> Option<i64> {
        if let Self::Integer(value) = self { Some(value) } else { None }
    }

    /// Some writers put -1 for a count that they do not know.
    #[inline]
    pub(crate) fn count(self) -> Option<u64> {
        self.integer()?.try_into().ok()
    }

    #[inline]
    pub(crate) fn bytes(self) -> Option<&'a [u8]> {
        if let Self::Bytes(value) = self { Some(value) } else { None }
    }

    pub(crate) fn text(self) -> Decoded<Option<String>> {
        Ok(self.bytes().map(std::str::from_utf8).transpose()?.map(str::to_owned))
    }
}

/// The bytes that are still to be read.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cursor<'a>(pub(crate) &'a [u8]);

#[cold]
fn truncated() -> Malformed {
    "it ends in the middle of a value, so it is truncated or damaged".into()
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub(crate) fn long(&mut self) -> Decoded<i64> {
        let zigzag = match self.0 {
            [first @ ..0x80, rest @ ..] => {
                self.0 = rest;
                u64::from(*first)
            }
            [first, second @ ..0x80, rest @ ..] => {
                self.0 = rest;
                u64::from(*first & 0x7f) | u64::from(*second) << 7
            }
            _ => self.long_varint()?,
        };
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    #[inline]
    fn long_varint(&mut self) -> Decoded<u64> {
        let mut value = 0;
        for (position, byte) in self.0.iter().take(10).enumerate() {
            value |= u64::from(byte & 0x7f) << (7 * position);
            if *byte < 0x80 {
                self.0 = &self.0[position + 1..];
                return Ok(value);
            }
        }
        Err(truncated())
    }

    #[inline(always)]
    pub(crate) fn take(&mut self, length: usize) -> Decoded<&'a [u8]> {
        let (taken, rest) = self.0.split_at_checked(length).ok_or_else(truncated)?;
        self.0 = rest;
        Ok(taken)
    }

    #[inline(always)]
    pub(crate) fn bytes(&mut self) -> Decoded<&'a [u8]> {
        let length = self.long()?;
        self.take(length as usize)
    }

    /// Reads which branch of a union follows. Any other node is its own branch.
    #[inline(always)]
    pub(crate) fn branch<'n>(&mut self, node: &'n Node) -> Decoded<&'n Node> {
        match node {
            Node::Union(branches) => branches
                .get(self.long()? as usize)
                .ok_or_else(|| "a union has no such branch".into()),
            _ => Ok(node),
        }
    }

    /// Reads a value, or skips a collection.
    #[inline(always)]
    pub(crate) fn value(&mut self, node: &Node) -> Decoded<Value<'a>> {
        match self.branch(node)? {
            Node::Null => Ok(Value::Null),
            Node::Varint => Ok(Value::Integer(self.long()?)),
            Node::Bytes => Ok(Value::Bytes(self.bytes()?)),
            other => self.rare_value(other),
        }
    }

    fn rare_value(&mut self, node: &Node) -> Decoded<Value<'a>> {
        match node {
            Node::Boolean => return Ok(Value::Integer(self.take(1)?[0].into())),
            Node::Float => {
                return Ok(Value::Float(f32::from_le_bytes(self.take(4)?.try_into()?).into()));
            }
            Node::Double => return Ok(Value::Float(f64::from_le_bytes(self.take(8)?.try_into()?))),
            Node::Fixed(length) => return Ok(Value::Bytes(self.take(*length)?)),
            Node::Array(item) => self.items(|cursor| cursor.value(item).map(drop))?,
            Node::Map(item) => {
                self.items(|cursor| cursor.bytes().and_then(|_| cursor.value(item)).map(drop))?
            }
            Node::Record(members) => {
                members.iter().try_for_each(|member| self.value(&member.node).map(drop))?
            }
            Node::Null | Node::Varint | Node::Bytes | Node::Union(_) => return self.value(node),
        }
        Ok(Value::Null)
    }

    /// Calls `read` for each item of an array or map.
    #[inline(always)]
    pub(crate) fn items(&mut self, mut read: impl FnMut(&mut Self) -> Decoded<()>) -> Decoded<()> {
        loop {
            let count = self.long()?;
            if count == 0 {
                return Ok(());
            }
            if count < 0 {
                self.long()?;
            }
            if count.unsigned_abs() > self.0.len() as u64 {
                return Err(truncated());
            }
            for _ in 0..count.unsigned_abs() {
                read(self)?;
            }
        }
    }

    /// Calls `read` with the item's node for each item of an array that may be null.
    pub(crate) fn array(
        &mut self,
        node: &Node,
        mut read: impl FnMut(&mut Self, &Node) -> Decoded<()>,
    ) -> Decoded<()> {
        match self.branch(node)? {
            Node::Array(item) => self.items(|cursor| read(cursor, item)),
            other => self.value(other).map(drop),
        }
    }
}
