//! Field ids and enum values from `hive_metastore.thrift`. Exceptions are numbered for each call.

pub(super) mod database {
    pub(crate) const NAME: i16 = 1;
    pub(crate) const DESCRIPTION: i16 = 2;
    pub(crate) const LOCATION: i16 = 3;
    pub(crate) const PARAMETERS: i16 = 4;
    pub(crate) const OWNER: i16 = 6;
    pub(crate) const OWNER_TYPE: i16 = 7;
    pub(crate) const OWNED_BY_USER: i32 = 1;
    /// The second argument of `alter_database`.
    pub(crate) const REPLACEMENT: i16 = 2;
    pub(crate) const DROP_DELETES_DATA: i16 = 2;
    pub(crate) const DROP_CASCADES: i16 = 3;
    /// Thrown by `get_database`.
    pub(crate) const MISSING: i16 = 1;
    /// Thrown by `create_database`.
    pub(crate) const TAKEN: i16 = 1;
}

pub(super) mod table {
    pub(crate) const NAME: i16 = 1;
    pub(crate) const DATABASE: i16 = 2;
    pub(crate) const OWNER: i16 = 3;
    pub(crate) const STORAGE: i16 = 7;
    pub(crate) const PARTITION_KEYS: i16 = 8;
    pub(crate) const PARAMETERS: i16 = 9;
    pub(crate) const TYPE: i16 = 12;
    /// In the requests for one table or several, and the arguments of `drop_table`.
    pub(crate) const REQUEST_DATABASE: i16 = 1;
    pub(crate) const REQUEST_NAME: i16 = 2;
    pub(crate) const DROP_DELETES_DATA: i16 = 3;
    /// Thrown by `get_table_req`.
    pub(crate) const MISSING: i16 = 2;
    /// Thrown by `create_table`.
    pub(crate) const TAKEN: i16 = 1;
    pub(crate) const CREATE_FAILED: i16 = 3;
}

pub(super) mod storage {
    pub(crate) const COLUMNS: i16 = 1;
    pub(crate) const LOCATION: i16 = 2;
    pub(crate) const INPUT_FORMAT: i16 = 3;
    pub(crate) const OUTPUT_FORMAT: i16 = 4;
    pub(crate) const SERDE: i16 = 7;
    pub(crate) const BUCKET_COLUMNS: i16 = 8;
    pub(crate) const SERDE_CLASS: i16 = 2;
    pub(crate) const SERDE_PARAMETERS: i16 = 3;
    pub(crate) const COLUMN_NAME: i16 = 1;
    pub(crate) const COLUMN_TYPE: i16 = 2;
    pub(crate) const COLUMN_COMMENT: i16 = 3;
}

pub(super) mod partition {
    pub(crate) const VALUES: i16 = 1;
    pub(crate) const STORAGE: i16 = 6;
    /// The third argument of `get_partition_names`, and of `get_partitions_by_names`.
    pub(crate) const LIMIT: i16 = 3;
    pub(crate) const NAMES: i16 = 3;
}

pub(super) mod alter_table {
    pub(crate) const DATABASE: i16 = 1;
    pub(crate) const NAME: i16 = 2;
    pub(crate) const TABLE: i16 = 3;
    pub(crate) const CONTEXT: i16 = 4;
    pub(crate) const INVALID: i16 = 1;
}

pub(super) mod lock {
    pub(crate) const REQUEST_COMPONENTS: i16 = 1;
    pub(crate) const REQUEST_USER: i16 = 3;
    pub(crate) const REQUEST_HOST: i16 = 4;
    pub(crate) const COMPONENT_TYPE: i16 = 1;
    pub(crate) const COMPONENT_LEVEL: i16 = 2;
    pub(crate) const COMPONENT_DATABASE: i16 = 3;
    pub(crate) const COMPONENT_TABLE: i16 = 4;
    pub(crate) const COMPONENT_OPERATION: i16 = 6;
    pub(crate) const REPLY_ID: i16 = 1;
    pub(crate) const REPLY_STATE: i16 = 2;
    pub(crate) const EXCLUSIVE: i32 = 3;
    pub(crate) const TABLE_LEVEL: i32 = 2;
    pub(crate) const NO_TRANSACTION: i32 = 6;
    pub(crate) const ACQUIRED: i32 = 1;
    pub(crate) const WAITING: i32 = 2;
}
