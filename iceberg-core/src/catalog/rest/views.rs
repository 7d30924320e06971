//! Loading and replacing the views of a REST catalog.

use serde_json::json;

use super::call::Call;
use super::refusal::Refusal;
use super::{Loaded, RestCatalog, VIEW, VIEWS};
use crate::Result;
use crate::catalog::{TableIdent, ViewDefinition};
use crate::ident::Kind;
use crate::view::ViewMetadata;

/// In an update, stands for the schema or version that the same commit added.
const LAST_ADDED: i32 = -1;

impl RestCatalog {
    pub(super) async fn view_metadata(&self, view: &TableIdent) -> Result<ViewMetadata> {
        let loaded: Loaded = match self.session().await?.fetch(Call::get(VIEW).about(view)).await {
            Ok(loaded) => loaded,
            Err(Refusal::Unsupported(_)) => return Err(Kind::View.missing(view)),
            // To somebody who may see no view at all, there is none.
            Err(Refusal::Forbidden(_))
                if matches!(
                    self.names(VIEWS, view.namespace()).await?,
                    Err(Refusal::Forbidden(_))
                ) =>
            {
                return Err(Kind::View.missing(view));
            }
            Err(refusal) => return Err(self.existing_error(Kind::View, view, refusal)),
        };
        ViewMetadata::parse(
            &loaded.metadata_location.unwrap_or_else(|| view.to_string()),
            loaded.metadata.get().as_bytes(),
        )
    }

    pub(super) async fn replace_view(
        &self,
        view: &TableIdent,
        mut base: ViewMetadata,
        definition: ViewDefinition,
    ) -> Result<()> {
        let mut version = base.advance(&definition)?;
        version.schema_id = LAST_ADDED;
        let body = json!({
            "requirements": [{"type": "assert-view-uuid", "uuid": base.view_uuid}],
            "updates": [
                {"action": "set-properties", "updates": definition.properties},
                {"action": "add-schema", "schema": definition.schema, "last-column-id": definition.schema.highest_field_id()},
                {"action": "add-view-version", "view-version": version},
                {"action": "set-current-view-version", "view-version-id": LAST_ADDED},
            ],
        });
        let replaced = self.session().await?.send(Call::post(VIEW, body).about(view)).await;
        replaced.map(drop).map_err(|refusal| self.commit_error(Kind::View, view, refusal))
    }
}
