//! The metadata files of views.

use bytes::Bytes;

use super::{ATTEMPTS, PointerCatalog};
use crate::catalog::in_catalog;
use crate::catalog::metastore::{Pointer, Swap};
use crate::ident::{Kind, TableIdent};
use crate::table::{Catalog, FileName, encode, no_views};
use crate::view::{ViewDefinition, ViewMetadata, ViewState};
use crate::{Error, Result};

type Edit<'a> = &'a (dyn Fn(&mut ViewMetadata) -> Result<()> + Sync);

/// Whether the view must, may or must not be new.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Put {
    Create,
    CreateOrEdit,
    Edit,
}

impl PointerCatalog {
    pub(super) async fn read_view(&self, pointer: &Pointer) -> Result<ViewMetadata> {
        let contents =
            self.storage_of(pointer).read(&pointer.file).await.map_err(in_catalog(&self.name))?;
        ViewMetadata::parse(&pointer.file, &contents)
    }

    pub(super) async fn put_view(
        &self,
        view: &TableIdent,
        mode: Put,
        edit: Edit<'_>,
    ) -> Result<ViewState> {
        if mode != Put::Edit && !self.metastore.capabilities().views {
            return Err(no_views(&self.name));
        }
        for _ in 0..ATTEMPTS {
            let base = match mode {
                Put::Create => None,
                Put::CreateOrEdit => self.pointer(view).await?.filter(|it| it.kind == Kind::View),
                Put::Edit => Some(self.pointer_of(view, Kind::View).await?),
            };
            if base.is_none() {
                self.check_free(view).await?;
            }
            let next = self.edited_view(view, base.as_ref(), edit).await?;
            let from = base.as_ref().map(|base| base.file.as_str());
            let swap = Swap { from, to: &next.metadata_location, table: None };
            if self.write_and_swap(view, &swap, encode(&next.metadata)?).await? {
                return Ok(next);
            }
        }
        Err(Error::Conflict(format!("other writers keep changing {view}")))
    }

    /// The location and contents of the file that adds `versions` to `base`, or to a new view.
    pub(super) async fn next_view_file(
        &self,
        view: &TableIdent,
        base: Option<&Pointer>,
        versions: &[ViewDefinition],
    ) -> Result<(String, Bytes)> {
        let add = |metadata: &mut ViewMetadata| {
            versions.iter().try_for_each(|version| metadata.advance(version).map(drop))
        };
        let next = self.edited_view(view, base, &add).await?;
        Ok((next.metadata_location, encode(&next.metadata)?))
    }

    async fn edited_view(
        &self,
        view: &TableIdent,
        base: Option<&Pointer>,
        edit: Edit<'_>,
    ) -> Result<ViewState> {
        let mut metadata = match base {
            Some(Pointer { original: Some(original), .. }) => {
                let folder = &original.folder;
                return Err(Error::ReadOnly(format!(
                    "view {view} was copied from {folder}: CALL system.adopt_warehouse() first"
                )));
            }
            Some(base) => self.read_view(base).await?,
            None => {
                let namespace = self.namespace_properties(view.namespace()).await?;
                ViewMetadata::blank(self.new_folder(view, &namespace, false).await?)
            }
        };
        edit(&mut metadata)?;
        let (from, folder) =
            (base.map(|base| base.file.as_str()), format!("{}/metadata", metadata.location));
        Ok(ViewState { metadata_location: FileName::unique_after(from, &folder, false), metadata })
    }
}
