//! The metadata files of views.

use bytes::Bytes;

use super::{ATTEMPTS, PointerCatalog};
use crate::catalog::in_catalog;
use crate::catalog::metastore::{Pointer, Swap};
use crate::ident::{Kind, TableIdent};
use crate::table::{Catalog, FileName, encode, no_views};
use crate::view::{ViewDefinition, ViewMetadata};
use crate::{Error, Result};

type Edit<'a> = &'a (dyn Fn(&mut ViewMetadata) -> Result<()> + Sync);

impl PointerCatalog {
    pub(super) async fn read_view(&self, pointer: &Pointer) -> Result<ViewMetadata> {
        let contents =
            self.storage_of(pointer).read(&pointer.file).await.map_err(in_catalog(&self.name))?;
        ViewMetadata::parse(&pointer.file, &contents)
    }

    pub(super) async fn put_view(
        &self,
        view: &TableIdent,
        definition: ViewDefinition,
        replace: bool,
    ) -> Result<()> {
        if !self.metastore.capabilities().views {
            return Err(no_views(&self.name));
        }
        for _ in 0..ATTEMPTS {
            let base = self.pointer(view).await?.filter(|it| replace && it.kind == Kind::View);
            if base.is_none() {
                self.check_free(view).await?;
            }
            let versions = std::slice::from_ref(&definition);
            let (to, contents) = self.next_view_file(view, base.as_ref(), versions).await?;
            let from = base.as_ref().map(|base| base.file.as_str());
            if self.write_and_swap(view, &Swap { from, to: &to, table: None }, contents).await? {
                return Ok(());
            }
        }
        Err(Error::Conflict(format!("other writers keep changing {view}")))
    }

    pub(super) async fn edit_view(&self, view: &TableIdent, edit: Edit<'_>) -> Result<()> {
        for _ in 0..ATTEMPTS {
            let base = self.pointer_of(view, Kind::View).await?;
            let (to, contents) = self.edited_view_file(view, Some(&base), edit).await?;
            if self
                .write_and_swap(
                    view,
                    &Swap { from: Some(&base.file), to: &to, table: None },
                    contents,
                )
                .await?
            {
                return Ok(());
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
        self.edited_view_file(view, base, &add).await
    }

    async fn edited_view_file(
        &self,
        view: &TableIdent,
        base: Option<&Pointer>,
        edit: Edit<'_>,
    ) -> Result<(String, Bytes)> {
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
        Ok((FileName::unique_after(from, &folder, false), encode(&metadata, false)?))
    }
}
