//! Equality deletes, which icesql reads and never writes.

use iceberg_core::manifest::DataFile;
use iceberg_core::spec::Operation;
use iceberg_core::transaction::{NewFiles, SnapshotChange, Transaction};
use iceberg_core::write::DataWriter;
use serde_json::json;

use crate::Warehouse;

impl Warehouse {
    /// Commits equality deletes as a streaming engine would: whole rows, each in its partition.
    ///
    /// `rows` is a query, and `keys` are the dotted names of the columns that are compared.
    pub async fn delete_by_key(&self, table: &str, rows: &str, keys: &[&str]) {
        let table = self.session().load_table(table).await.unwrap();
        let mut writer = DataWriter::new(&table).unwrap();
        for batch in self.session().query(rows).await.unwrap().collect().await.unwrap() {
            writer.write(&batch).await.unwrap();
        }
        let schema = table.metadata().schema();
        let id = |key: &&str| schema.find(&Vec::from_iter(key.split('.'))).unwrap().id();
        let as_deletes = |file: DataFile| -> DataFile {
            // As text, since a `Value` cannot hold a partition value of 128 bits.
            let ids = json!(Vec::from_iter(keys.iter().map(id)));
            let file = (serde_json::to_string(&file).unwrap())
                .replacen(r#""content":"Data""#, r#""content":"EqualityDeletes""#, 1)
                .replacen(r#""equality_ids":[]"#, &format!(r#""equality_ids":{ids}"#), 1);
            serde_json::from_str(&file).unwrap()
        };
        let (files, new_files) = (writer.finish().await.unwrap(), NewFiles::new(&table));
        new_files.adopt(&files);
        let files = files.into_iter().map(as_deletes);
        let mut transaction = Transaction::new(&table);
        transaction.add(SnapshotChange::new(Operation::Delete).add_files(files));
        new_files.commit(transaction).await.unwrap();
    }
}
