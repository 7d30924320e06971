//! Thrift structs as untyped values.
//!
//! Without generated types, a table that is read, changed and written back keeps the fields of
//! whatever Hive version the metastore runs.

use std::collections::BTreeMap;

use thrift::protocol::{
    TFieldIdentifier, TInputProtocol, TListIdentifier, TMapIdentifier, TOutputProtocol,
    TSetIdentifier, TType,
};
use thrift::{ProtocolErrorKind, new_protocol_error};

use crate::spec::Properties;

const MAX_DEPTH: usize = 32;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Value {
    Bool(bool),
    Byte(i8),
    Short(i16),
    Int(i32),
    Long(i64),
    Double(f64),
    Bytes(Vec<u8>),
    Struct(Struct),
    List(TType, Vec<Value>),
    Set(TType, Vec<Value>),
    Map(TType, TType, Vec<(Value, Value)>),
}

/// Values by field id.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Struct(BTreeMap<i16, Value>);

impl Struct {
    pub(super) fn with(mut self, id: i16, value: impl Into<Value>) -> Self {
        self.0.insert(id, value.into());
        self
    }

    pub(super) fn get(&self, id: i16) -> Option<&Value> {
        self.0.get(&id)
    }

    pub(super) fn text(&self, id: i16) -> Option<&str> {
        self.get(id)?.as_text()
    }

    pub(super) fn child(&self, id: i16) -> Option<&Struct> {
        self.get(id)?.as_struct()
    }

    pub(super) fn list(&self, id: i16) -> &[Value] {
        match self.get(id) {
            Some(Value::List(_, items)) => items,
            _ => &[],
        }
    }

    pub(super) fn properties(&self, id: i16) -> Properties {
        let Some(Value::Map(_, _, entries)) = self.get(id) else { return Properties::new() };
        entries
            .iter()
            .filter_map(|(key, value)| Some((key.as_text()?.into(), value.as_text()?.into())))
            .collect()
    }

    pub(super) fn first_field(&self) -> Option<(i16, &Value)> {
        self.0.first_key_value().map(|(id, value)| (*id, value))
    }

    pub(super) fn read(input: &mut dyn TInputProtocol) -> thrift::Result<Self> {
        Self::read_nested(input, 0)
    }

    fn read_nested(input: &mut dyn TInputProtocol, depth: usize) -> thrift::Result<Self> {
        let mut fields = BTreeMap::new();
        loop {
            let field = input.read_field_begin()?;
            if field.field_type == TType::Stop {
                return Ok(Self(fields));
            }
            fields.insert(
                field.id.unwrap_or_default(),
                Value::read(input, field.field_type, depth + 1)?,
            );
        }
    }

    pub(super) fn write(&self, output: &mut dyn TOutputProtocol) -> thrift::Result<()> {
        for (id, value) in &self.0 {
            output.write_field_begin(&TFieldIdentifier {
                name: None,
                field_type: value.kind(),
                id: Some(*id),
            })?;
            value.write(output)?;
        }
        output.write_field_stop()
    }
}

// The binary protocol puts nothing around a struct, nor after a field or a container.
impl Value {
    pub(super) fn structs(items: impl IntoIterator<Item = Struct>) -> Self {
        Self::List(TType::Struct, items.into_iter().map(Self::Struct).collect())
    }

    pub(super) fn as_text(&self) -> Option<&str> {
        match self {
            Self::Bytes(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    pub(super) fn as_struct(&self) -> Option<&Struct> {
        match self {
            Self::Struct(fields) => Some(fields),
            _ => None,
        }
    }

    fn kind(&self) -> TType {
        match self {
            Self::Bool(_) => TType::Bool,
            Self::Byte(_) => TType::I08,
            Self::Short(_) => TType::I16,
            Self::Int(_) => TType::I32,
            Self::Long(_) => TType::I64,
            Self::Double(_) => TType::Double,
            Self::Bytes(_) => TType::String,
            Self::Struct(_) => TType::Struct,
            Self::List(..) => TType::List,
            Self::Set(..) => TType::Set,
            Self::Map(..) => TType::Map,
        }
    }

    fn read(input: &mut dyn TInputProtocol, kind: TType, depth: usize) -> thrift::Result<Self> {
        if depth > MAX_DEPTH {
            return Err(new_protocol_error(
                ProtocolErrorKind::DepthLimit,
                "the reply is nested too deeply",
            ));
        }
        let items = |input: &mut dyn TInputProtocol, kind, count: i32| {
            (0..count)
                .map(|_| Self::read(input, kind, depth + 1))
                .collect::<thrift::Result<Vec<_>>>()
        };
        Ok(match kind {
            TType::Bool => Self::Bool(input.read_bool()?),
            TType::I08 => Self::Byte(input.read_i8()?),
            TType::I16 => Self::Short(input.read_i16()?),
            TType::I32 => Self::Int(input.read_i32()?),
            TType::I64 => Self::Long(input.read_i64()?),
            TType::Double => Self::Double(input.read_double()?),
            TType::String => Self::Bytes(input.read_bytes()?),
            TType::Struct => Self::Struct(Struct::read_nested(input, depth)?),
            TType::List => {
                let list = input.read_list_begin()?;
                Self::List(list.element_type, items(input, list.element_type, list.size)?)
            }
            TType::Set => {
                let set = input.read_set_begin()?;
                Self::Set(set.element_type, items(input, set.element_type, set.size)?)
            }
            TType::Map => {
                let map = input.read_map_begin()?;
                let (key, value) = (
                    map.key_type.unwrap_or(TType::String),
                    map.value_type.unwrap_or(TType::String),
                );
                let mut entries = Vec::new();
                for _ in 0..map.size {
                    entries.push((
                        Self::read(input, key, depth + 1)?,
                        Self::read(input, value, depth + 1)?,
                    ));
                }
                Self::Map(key, value, entries)
            }
            other => {
                return Err(new_protocol_error(
                    ProtocolErrorKind::InvalidData,
                    format!("unexpected type {other}"),
                ));
            }
        })
    }

    fn write(&self, output: &mut dyn TOutputProtocol) -> thrift::Result<()> {
        match self {
            Self::Bool(value) => output.write_bool(*value),
            Self::Byte(value) => output.write_i8(*value),
            Self::Short(value) => output.write_i16(*value),
            Self::Int(value) => output.write_i32(*value),
            Self::Long(value) => output.write_i64(*value),
            Self::Double(value) => output.write_double(*value),
            Self::Bytes(value) => output.write_bytes(value),
            Self::Struct(value) => value.write(output),
            Self::List(kind, items) => {
                output.write_list_begin(&TListIdentifier::new(*kind, count(items)?))?;
                items.iter().try_for_each(|item| item.write(output))
            }
            Self::Set(kind, items) => {
                output.write_set_begin(&TSetIdentifier::new(*kind, count(items)?))?;
                items.iter().try_for_each(|item| item.write(output))
            }
            Self::Map(key, value, entries) => {
                output.write_map_begin(&TMapIdentifier::new(*key, *value, count(entries)?))?;
                entries.iter().try_for_each(|(key, value)| {
                    key.write(output).and_then(|()| value.write(output))
                })
            }
        }
    }
}

fn count<T>(items: &[T]) -> thrift::Result<i32> {
    items
        .len()
        .try_into()
        .map_err(|_| new_protocol_error(ProtocolErrorKind::SizeLimit, "too many items"))
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Bytes(text.into())
    }
}

impl From<Struct> for Value {
    fn from(fields: Struct) -> Self {
        Self::Struct(fields)
    }
}

impl From<&[String]> for Value {
    fn from(texts: &[String]) -> Self {
        Self::List(TType::String, texts.iter().map(|text| text.as_str().into()).collect())
    }
}

impl From<&Properties> for Value {
    fn from(properties: &Properties) -> Self {
        let entries =
            properties.iter().map(|(key, value)| (key.as_str().into(), value.as_str().into()));
        Self::Map(TType::String, TType::String, entries.collect())
    }
}
