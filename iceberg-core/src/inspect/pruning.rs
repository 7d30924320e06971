//! Skipping the manifests and manifest lists that a filter on a system table rules out.

use super::{Subject, SystemTable};
use crate::Result;
use crate::expr::{Condition, Rows, ValueRange};
use crate::manifest::{FieldSummary, ManifestContent, ManifestFile};
use crate::spec::{Field, FieldId, Scalar, Schema, Type};

const CONTENT: FieldId = 1;
const SPEC_ID: FieldId = 2;
const REFERENCE_SNAPSHOT_ID: FieldId = 3;
const PARTITION: FieldId = 4;
const DATA_FILE: FieldId = 5;
const FIRST_PARTITION_FIELD: FieldId = 6;

impl Subject {
    /// The columns of a system table that say which manifests its rows come from.
    pub(super) fn pruning_schema(&self, kind: SystemTable) -> Result<Schema> {
        use SystemTable::*;
        let members = self.partition_type.fields().into_iter().zip(FIRST_PARTITION_FIELD..);
        let members =
            members.map(|(field, id)| Field::optional(id, field.name, field.ty)).collect();
        let mut of_file = vec![
            Field::optional(CONTENT, "content", Type::Int),
            Field::optional(SPEC_ID, "spec_id", Type::Int),
        ];
        if !self.partition_type.is_empty() {
            of_file.push(Field::optional(PARTITION, "partition", Type::Struct(members)));
        }
        Schema::new(match kind {
            Files | DataFiles | DeleteFiles | AllFiles | AllDataFiles | AllDeleteFiles => of_file,
            Entries | AllEntries => {
                vec![Field::optional(DATA_FILE, "data_file", Type::Struct(of_file))]
            }
            PositionDeletes => of_file.split_off(1),
            // A partition's totals take in its files of every spec.
            Partitions => of_file.split_off(2),
            AllManifests => {
                vec![Field::optional(REFERENCE_SNAPSHOT_ID, "reference_snapshot_id", Type::Long)]
            }
            Snapshots | History | Refs | MetadataLogEntries | Manifests | Health => Vec::new(),
        })
    }

    pub(super) fn admits_snapshot(&self, id: i64) -> bool {
        self.admits(|condition| {
            (condition.column.id == REFERENCE_SNAPSHOT_ID).then(|| between(id, id))
        })
    }

    pub(super) fn admits_manifest(&self, manifest: &ManifestFile) -> bool {
        const ALL_NULL: &FieldSummary = &FieldSummary {
            contains_null: true,
            contains_nan: Some(false),
            lower_bound: None,
            upper_bound: None,
        };
        self.admits(|condition| match condition.column.id {
            CONTENT if manifest.content == ManifestContent::Data => Some(between(0, 0)),
            CONTENT => Some(between(1, 2)),
            SPEC_ID => Some(between(manifest.spec_id.into(), manifest.spec_id.into())),
            id => {
                let position = self
                    .partition_type
                    .positions(manifest.spec_id)
                    .get(usize::try_from(id - FIRST_PARTITION_FIELD).ok()?)?;
                let summary = position
                    .map_or(Some(ALL_NULL), |position| manifest.partitions.get(position))?;
                Some(summary.range(&condition.column.ty))
            }
        })
    }

    fn admits<'a>(&self, range: impl Fn(&Condition) -> Option<ValueRange<'a>>) -> bool {
        let evidence = |condition: &Condition| {
            range(condition).map_or(Rows::Some, |range| range.rows_passing(condition))
        };
        self.filter.rows_matching(&evidence) != Rows::None
    }
}

fn between(lower: i64, upper: i64) -> ValueRange<'static> {
    ValueRange {
        upper: Some(Scalar::Integer(upper.into())),
        ..ValueRange::only(Some(Scalar::Integer(lower.into())))
    }
}
