//! An Avro schema, reduced to how values are encoded and which field ids they carry.

use std::collections::HashMap;

use serde_json::Value as Json;

use super::Decoded;
use crate::spec::FieldId;

/// Named types can refer to each other, so a short schema could expand without end.
const MAX_NODES: usize = 10_000;
const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Node {
    Null,
    Boolean,
    /// Int, long or enum.
    Varint,
    Float,
    Double,
    /// Bytes or string.
    Bytes,
    Fixed(usize),
    Array(Box<Node>),
    Map(Box<Node>),
    Union(Vec<Node>),
    Record(Vec<Member>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Member {
    pub(crate) id: Option<FieldId>,
    pub(crate) name: String,
    pub(crate) node: Node,
}

impl Member {
    /// Looks the member up by id, or by name where its writer left ids out.
    pub(crate) fn role<R: Copy>(&self, roles: &[(FieldId, &str, R)]) -> Option<R> {
        let known =
            roles.iter().find(|(id, name, _)| self.id.map_or(*name == self.name, |own| own == *id));
        known.map(|(.., role)| *role)
    }
}

impl Node {
    pub(super) fn parse(schema: &[u8]) -> Decoded<Self> {
        let json = serde_json::from_slice(schema)
            .map_err(|cause| format!("its Avro schema is not JSON: {cause}"))?;
        Compiler { named: HashMap::new(), nodes: 0 }.compile(&json, 0)
    }

    fn takes_no_room(&self) -> bool {
        match self {
            Self::Null | Self::Fixed(0) => true,
            Self::Record(members) => members.iter().all(|member| member.node.takes_no_room()),
            _ => false,
        }
    }

    /// The branch of an optional value that is not null.
    pub(crate) fn unwrapped(&self) -> &Self {
        match self {
            Self::Union(branches) => {
                branches.iter().find(|branch| **branch != Self::Null).unwrap_or(self)
            }
            _ => self,
        }
    }
}

struct Compiler<'a> {
    named: HashMap<&'a str, &'a Json>,
    nodes: usize,
}

impl<'a> Compiler<'a> {
    fn count(&mut self, nodes: usize) -> Decoded<()> {
        self.nodes += nodes;
        if self.nodes > MAX_NODES {
            return Err(format!("its Avro schema has more than {MAX_NODES} types").into());
        }
        Ok(())
    }

    fn member(&mut self, field: &'a Json, depth: usize) -> Decoded<Member> {
        let name = field["name"].as_str().unwrap_or_default();
        // The name is copied for each use of its record.
        self.count(name.len() / 256)?;
        Ok(Member {
            id: field["field-id"].as_i64().and_then(|id| id.try_into().ok()),
            name: name.to_owned(),
            node: self.compile(&field["type"], depth + 1)?,
        })
    }

    fn compile(&mut self, json: &'a Json, depth: usize) -> Decoded<Node> {
        self.count(1)?;
        if depth > MAX_DEPTH {
            return Err(format!("its Avro schema nests more than {MAX_DEPTH} levels deep").into());
        }
        let short = |name: &'a str| name.rsplit('.').next().unwrap_or(name);
        if let Some(name) = json["name"].as_str() {
            self.named.insert(short(name), json);
        }
        let kind = match json {
            Json::String(name) => name,
            Json::Array(branches) => {
                let branches = branches.iter().map(|branch| self.compile(branch, depth + 1));
                return Ok(Node::Union(branches.collect::<Decoded<_>>()?));
            }
            _ => match &json["type"] {
                Json::String(name) => name,
                inner => return self.compile(inner, depth + 1),
            },
        };
        Ok(match kind.as_str() {
            "null" => Node::Null,
            "boolean" => Node::Boolean,
            "int" | "long" | "enum" => Node::Varint,
            "float" => Node::Float,
            "double" => Node::Double,
            "bytes" | "string" => Node::Bytes,
            "fixed" => Node::Fixed(
                json["size"].as_u64().ok_or("an Avro fixed type has no size")?.try_into()?,
            ),
            "array" => match self.compile(&json["items"], depth + 1)? {
                // A few bytes could then stand for any number of items.
                item if item.takes_no_room() => {
                    return Err("its Avro schema has an array of items that take no room".into());
                }
                item => Node::Array(item.into()),
            },
            "map" => Node::Map(self.compile(&json["values"], depth + 1)?.into()),
            "record" => {
                let fields = json["fields"].as_array().ok_or("an Avro record has no fields")?;
                let members = fields.iter().map(|field| self.member(field, depth));
                Node::Record(members.collect::<Decoded<_>>()?)
            }
            name => {
                let definition = self
                    .named
                    .get(short(name))
                    .ok_or_else(|| format!("Avro type {name} is not defined"))?;
                self.compile(definition, depth + 1)?
            }
        })
    }
}
