//! Decodes an ORC file.
//!
//! orc-rust discards the type attributes that hold field ids, so the footer is parsed here as well.

use std::io::Read;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field as ArrowField, Fields, Schema as ArrowSchema};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use itertools::izip;
use orc_rust::ArrowReaderBuilder;
use orc_rust::compression::{Compression, Decompressor};
use orc_rust::projection::ProjectionMask;
use orc_rust::proto::{self, r#type::Kind};
use orc_rust::reader::metadata::read_metadata;
use orc_rust::schema::{DataType as OrcType, NamedColumn};
use prost::Message;

use super::conform::WIDE_NANOSECONDS;
use super::file::Request;
use super::input::Input;
use super::matching::{Members, Stored, Target};
use super::orc_chunks::{self, BoundedChunks};
use super::{Cause, Decoded};

const MAX_FOOTER_BYTES: u64 = 256 << 20;
/// Well above what a table schema allows, and well below what overflows the stack.
const MAX_NESTING: usize = 100;

pub(super) async fn decode(mut input: Input, request: &Request) -> Result<Decoded, Cause> {
    let (types, postscript, stripes_end) = Types::read(&mut input).await?;
    let builder =
        ArrowReaderBuilder::try_new_async(BoundedChunks { input, postscript, stripes_end }).await?;
    let root = builder.file_metadata().root_data_type();
    let stored = types.stored_fields(root.children());
    let targets = Members::of_row(request.schema.fields(), request.mapping.as_deref(), &stored)?
        .targets(&stored);

    let (mut columns, mut fields) = (Vec::new(), Vec::new());
    for (column, target) in root.children().iter().zip(targets) {
        if let Some(target) = target {
            columns.push(column.data_type().column_index());
            fields.push(ArrowField::new(
                target.field.name(),
                types.renamed(column.data_type(), Some(target)),
                true,
            ));
        }
    }
    let projection = ProjectionMask::roots(root, columns);
    let builder =
        builder.with_projection(projection).with_schema(Arc::new(ArrowSchema::new(fields)));
    Ok(builder.with_batch_size(request.batch_size).build_async().err_into().boxed())
}

/// The footer's types, in the order of their column numbers.
struct Types(Vec<proto::Type>);

impl Types {
    /// With them come the postscript, and where the stripes end.
    async fn read(input: &mut Input) -> Result<(Self, proto::PostScript, u64), Cause> {
        const NOT_ORC: &str = "it does not end like an ORC file";
        let last = input.size() - 1;
        let postscript_start =
            last.checked_sub(input.get(last..last + 1).await?[0].into()).ok_or(NOT_ORC)?;
        let postscript = proto::PostScript::decode(input.get(postscript_start..last).await?)
            .map_err(|_| NOT_ORC)?;
        let footer_start =
            postscript.footer_length.and_then(|length| postscript_start.checked_sub(length));
        let footer_start =
            footer_start.filter(|&start| start >= postscript.metadata_length()).ok_or(NOT_ORC)?;
        let compressed = input.get(footer_start..postscript_start).await?;

        let stripes_end = footer_start - postscript.metadata_length();
        orc_chunks::check(&compressed, &postscript)?;
        orc_chunks::check(&input.get(stripes_end..footer_start).await?, &postscript)?;
        let mut footer = Vec::new();
        let decompressor =
            Decompressor::new(compressed, compression(postscript.clone())?, Vec::new());
        if decompressor.take(MAX_FOOTER_BYTES).read_to_end(&mut footer)? as u64 == MAX_FOOTER_BYTES
        {
            return Err(format!("its footer is larger than {} MiB", MAX_FOOTER_BYTES >> 20).into());
        }
        let types = Self(proto::Footer::decode(footer.as_slice())?.types);
        types.check_tree()?;
        Ok((types, postscript, stripes_end))
    }

    /// orc-rust recurses through the types unchecked, so a cycle would overflow the stack.
    fn check_tree(&self) -> Result<(), Cause> {
        if self.0.first().is_none_or(|root| root.kind() != Kind::Struct) {
            return Err("its rows are not structs".into());
        }
        let mut depths = vec![0; self.0.len()];
        for (parent, ty) in self.0.iter().enumerate() {
            for child in ty.subtypes.iter().map(|&child| child as usize) {
                if child <= parent || depths.get(child) != Some(&0) {
                    return Err("its types do not form a tree".into());
                }
                depths[child] = depths[parent] + 1;
                if depths[child] > MAX_NESTING {
                    return Err(format!(
                        "its types are nested more than {MAX_NESTING} levels deep"
                    )
                    .into());
                }
            }
        }
        Ok(())
    }

    fn stored_fields<'a>(&self, columns: &'a [NamedColumn]) -> Vec<Stored<'a>> {
        let id = |column: &NamedColumn| {
            let attributes = &self.0.get(column.data_type().column_index())?.attributes;
            attributes
                .iter()
                .find(|attribute| attribute.key() == "iceberg.id")?
                .value()
                .parse()
                .ok()
        };
        columns.iter().map(|column| Stored { name: column.name(), id: id(column) }).collect()
    }

    /// The type to decode a column as. orc-rust pairs it with the stored one by position.
    fn renamed(&self, stored: &OrcType, target: Option<Target<'_>>) -> DataType {
        match (stored, target.and_then(Target::members)) {
            (OrcType::Struct { children, .. }, Some(members)) => {
                let stored = self.stored_fields(children);
                let targets = members.targets(&stored);
                let fields = izip!(children, members.names(&stored, &targets), targets).map(
                    |(child, name, target)| {
                        ArrowField::new(name, self.renamed(child.data_type(), target), true)
                    },
                );
                DataType::Struct(fields.collect())
            }
            (OrcType::Struct { children, .. }, None) => {
                let field = |child: &NamedColumn| {
                    ArrowField::new(child.name(), self.renamed(child.data_type(), None), true)
                };
                DataType::Struct(children.iter().map(field).collect())
            }
            (OrcType::List { child, .. }, _) => {
                DataType::new_list(self.renamed(child, target.and_then(Target::element)), true)
            }
            (OrcType::Map { key, value, .. }, _) => {
                let targets =
                    target.and_then(Target::key_and_value).map_or([None; 2], |both| both.map(Some));
                let pair = Fields::from(vec![
                    ArrowField::new("key", self.renamed(key, targets[0]), false),
                    ArrowField::new("value", self.renamed(value, targets[1]), true),
                ]);
                DataType::Map(Arc::new(ArrowField::new_struct("entries", pair, false)), false)
            }
            (OrcType::Timestamp { .. } | OrcType::TimestampWithLocalTimezone { .. }, _) => {
                WIDE_NANOSECONDS
            }
            _ => stored.to_arrow_data_type(),
        }
    }
}

/// orc-rust hands out a [`Compression`] only from a file that it has parsed, and the real footer is
/// not yet known to be safe for it. So it parses an empty file with the same settings.
fn compression(postscript: proto::PostScript) -> Result<Option<Compression>, Cause> {
    if postscript.compression() == proto::CompressionKind::None {
        return Ok(None);
    }
    let root = proto::Type { kind: Some(Kind::Struct.into()), ..Default::default() };
    let footer = proto::Footer { types: vec![root], ..Default::default() }.encode_to_vec();
    let uncompressed_chunk = [(footer.len() as u8) << 1 | 1, 0, 0];
    let mut file = [&uncompressed_chunk, footer.as_slice()].concat();
    let postscript = proto::PostScript {
        footer_length: Some(file.len() as u64),
        metadata_length: Some(0),
        ..postscript
    };
    file.extend(postscript.encode_to_vec());
    file.push(u8::try_from(postscript.encoded_len())?);
    Ok(read_metadata(&mut Bytes::from(file))?.compression())
}
