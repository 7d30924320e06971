//! The codec that every process of a cluster has.

use std::sync::Arc;

use ballista_core::serde::{BallistaLogicalExtensionCodec, BallistaPhysicalExtensionCodec};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::{TableReference, exec_datafusion_err};
use datafusion::datasource::file_format::FileFormatFactory;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Extension, LogicalPlan};
use datafusion_proto::logical_plan::LogicalExtensionCodec;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use iceberg_core::from_exact_json;
use iceberg_core::spec::Properties;
use prost::Message;

use super::Plan;
use super::access::Access;
use super::failure::malformed;
use super::logical::{Reference, ReferencedTable};
use super::sealed::{Seal, SealedExec};
use crate::IcebergTableProvider;
use crate::error::external;

/// No Protocol Buffers message starts with a zero, so none of Ballista's does.
const OURS: u8 = 0;
const VERSION: &str = concat!("icesql ", env!("CARGO_PKG_VERSION"), "\n");

/// Encodes plans over Iceberg tables, and all that Ballista's own codecs do.
///
/// | Client | Set it as |
/// | --- | --- |
/// | a session with a [`Cluster`](super::Cluster) | the physical codec of the scheduler and the executors |
/// | Ballista's own, which can only query | the same, and the logical codec of the client and the scheduler |
///
/// It also holds a server's storage credentials; a table that it has none for gets those of the
/// environment. Executors need them. A scheduler needs them, and the catalogs, only for Ballista's
/// own client, whose scans it plans.
#[derive(Debug, Default)]
pub struct IcebergCodec {
    access: Arc<Access>,
    logical: BallistaLogicalExtensionCodec,
    physical: BallistaPhysicalExtensionCodec,
}

impl IcebergCodec {
    /// A codec without catalogs or credentials.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the catalog that clients call `name`, whose properties open its tables' files. An executor
    /// contacts only a REST catalog, to have it vend credentials.
    pub fn with_catalog(mut self, name: &str, uri: &str, properties: Properties) -> Result<Self> {
        Arc::make_mut(&mut self.access).add_catalog(name, uri, properties).map_err(external)?;
        Ok(self)
    }

    /// Opens the files of tables that clients read without a catalog, at or under `location`, with these properties.
    pub fn with_location(mut self, location: &str, properties: Properties) -> Self {
        Arc::make_mut(&mut self.access).add_location(location, properties);
        self
    }
}

fn start(bytes: &mut Vec<u8>) {
    bytes.push(OURS);
    bytes.extend(VERSION.as_bytes());
}

/// What follows [`start`], or `None` for Ballista's bytes.
fn ours(bytes: &[u8]) -> Result<Option<&[u8]>> {
    let rest = bytes.strip_prefix(&[OURS]).map(|rest| {
        rest.strip_prefix(VERSION.as_bytes()).ok_or_else(|| {
            let version = VERSION.trim_end();
            exec_datafusion_err!("this server runs {version}, and the plan is of another version")
        })
    });
    rest.transpose()
}

impl PhysicalExtensionCodec for IcebergCodec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        let Some(bytes) = ours(bytes)? else {
            return self.physical.try_decode(bytes, inputs, context, converter);
        };
        let seal = Seal::decode(bytes).map_err(malformed)?;
        Ok(Arc::new(SealedExec::open(seal, inputs, context, &self.access)?))
    }

    fn try_encode(
        &self,
        plan: Plan,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(sealed) = plan.downcast_ref::<SealedExec>() else {
            return self.physical.try_encode(plan, bytes, converter);
        };
        start(bytes);
        sealed.seal().encode(bytes).map_err(malformed)
    }
}

impl LogicalExtensionCodec for IcebergCodec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[LogicalPlan],
        context: &TaskContext,
    ) -> Result<Extension> {
        self.logical.try_decode(bytes, inputs, context)
    }

    fn try_encode(&self, node: &Extension, bytes: &mut Vec<u8>) -> Result<()> {
        self.logical.try_encode(node, bytes)
    }

    fn try_decode_table_provider(
        &self,
        bytes: &[u8],
        name: &TableReference,
        schema: SchemaRef,
        context: &TaskContext,
    ) -> Result<Arc<dyn TableProvider>> {
        let Some(bytes) = ours(bytes)? else {
            return self.logical.try_decode_table_provider(bytes, name, schema, context);
        };
        let reference = from_exact_json(bytes).map_err(malformed)?;
        Ok(Arc::new(ReferencedTable { reference, access: Arc::clone(&self.access) }))
    }

    fn try_encode_table_provider(
        &self,
        name: &TableReference,
        provider: Arc<dyn TableProvider>,
        bytes: &mut Vec<u8>,
    ) -> Result<()> {
        let Some(table) = provider.downcast_ref::<IcebergTableProvider>() else {
            return self.logical.try_encode_table_provider(name, provider, bytes);
        };
        start(bytes);
        serde_json::to_writer(bytes, &Reference::to(table)?).map_err(malformed)
    }

    fn try_decode_file_format(
        &self,
        bytes: &[u8],
        context: &TaskContext,
    ) -> Result<Arc<dyn FileFormatFactory>> {
        self.logical.try_decode_file_format(bytes, context)
    }

    fn try_encode_file_format(
        &self,
        bytes: &mut Vec<u8>,
        format: Arc<dyn FileFormatFactory>,
    ) -> Result<()> {
        self.logical.try_encode_file_format(bytes, format)
    }
}
