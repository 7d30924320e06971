//! The partition statistics file of a snapshot.

use std::collections::BTreeMap;

use futures::TryStreamExt;
use itertools::Itertools;
use uuid::Uuid;

use super::columns::{ints, longs};
use super::partitions::Totals;
use super::{Span, Subject};
use crate::columnar::{Layout, type_to_arrow};
use crate::manifest::Metrics;
use crate::read::conform;
use crate::scan::Version;
use crate::spec::{Field, FieldId, FormatVersion, PartitionStatisticsFile, Type};
use crate::write::encode_parquet;
use crate::{Error, Result, Table};

/// Its id, name and type, from which format version on it is required, and its value.
type Count = (FieldId, &'static str, Type, Option<FormatVersion>, fn(&Totals) -> Option<i128>);

const COUNTS: [Count; 12] = {
    use FormatVersion::{V1, V3};
    use Type::{Int, Long};
    [
        (2, "spec_id", Int, Some(V1), |it| Some(it.spec_id.into())),
        (3, "data_record_count", Long, Some(V1), |it| Some(it.data.records.into())),
        (4, "data_file_count", Int, Some(V1), |it| Some(it.data.files.into())),
        (5, "total_data_file_size_in_bytes", Long, Some(V1), |it| Some(it.data.bytes.into())),
        (6, "position_delete_record_count", Long, Some(V3), |it| {
            Some(it.position_deletes.records.into())
        }),
        (7, "position_delete_file_count", Int, Some(V3), |it| {
            Some((it.position_deletes.files - it.deletion_vectors).into())
        }),
        (8, "equality_delete_record_count", Long, Some(V3), |it| {
            Some(it.equality_deletes.records.into())
        }),
        (9, "equality_delete_file_count", Int, Some(V3), |it| {
            Some(it.equality_deletes.files.into())
        }),
        // Java builds on the last file without updating this, so a count here would go stale.
        (10, "total_record_count", Long, None, |_| None),
        (11, "last_updated_at", Long, None, |it| Some(it.last_updated?.0.into())),
        (12, "last_updated_snapshot_id", Long, None, |it| Some(it.last_updated?.1.into())),
        (DV_COUNT, "dv_count", Int, Some(V3), |it| Some(it.deletion_vectors.into())),
    ]
};
const DV_COUNT: FieldId = 13;

impl Table {
    /// Writes the partition statistics of a version, which a transaction then records. `None` if it has no snapshot.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) async fn write_partition_statistics(
        &self,
        version: &Version,
    ) -> Result<Option<PartitionStatisticsFile>> {
        let (subject, metadata) = (Subject::new(self, version)?, self.metadata());
        if subject.partition_type.is_empty() {
            return Err(Error::Invalid(format!(
                "table {} has never been partitioned",
                self.name()
            )));
        }
        let Some(snapshot) = &subject.snapshot else { return Ok(None) };
        let mut partitions = BTreeMap::new();
        let mut manifests = subject.entries(Span::One, None, false, Metrics::NONE);
        while let Some(entries) = manifests.try_next().await? {
            for entry in entries {
                let key = (subject.partition_type.values_of(&entry.file), entry.file.spec_id);
                partitions
                    .entry(key)
                    .or_insert_with(|| Totals::new(entry.file.spec_id))
                    .add(&entry, metadata);
            }
        }

        let partition =
            Field::required(1, "partition", Type::Struct(subject.partition_type.fields()));
        let values = subject
            .partition_type
            .array(&partitions.keys().map(|key| key.0.clone()).collect_vec())?;
        let mut columns =
            vec![conform(&values, &partition, &type_to_arrow(partition.ty(), Layout::Plain))?];
        let (mut fields, totals) = (vec![partition], partitions.into_values().collect_vec());
        for (id, name, ty, required_from, value) in COUNTS {
            if id != DV_COUNT || metadata.format_version >= FormatVersion::V3 {
                columns.push(if ty == Type::Int {
                    ints(&totals, value)
                } else {
                    longs(&totals, value)
                }?);
                let is_required = required_from.is_some_and(|from| metadata.format_version >= from);
                fields.push(Field::optional(id, name, ty).with_required(is_required));
            }
        }
        let contents = encode_parquet(metadata, &fields, [columns])?;
        let file = PartitionStatisticsFile {
            snapshot_id: snapshot.id,
            statistics_path: format!(
                "{}/partition-stats-{}-{}.parquet",
                self.metadata_folder(),
                snapshot.id,
                Uuid::new_v4()
            ),
            file_size_in_bytes: contents.len() as u64,
        };
        if let Err(error) = self.storage().put(file.path(), contents).await {
            self.storage().discard(file.path()).await;
            return Err(error);
        }
        Ok(Some(file))
    }
}
