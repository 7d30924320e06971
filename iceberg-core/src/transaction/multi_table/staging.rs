//! A catalog as one transaction sees it. Changes stay here, and only a new namespace reaches the catalog behind it.

use std::sync::{Arc, OnceLock, Weak};

use async_trait::async_trait;
use itertools::Itertools;
use parking_lot::Mutex;

use super::commit::Part;
use super::member::Member;
use super::objects::{Content, Object, StagedTable, StagedView};
use super::{CatalogSnapshot, ended};
use crate::commit::{Commit, TableCreation};
use crate::ident::{Kind, Namespace, TableIdent};
use crate::spec::Properties;
use crate::storage::Storage;
use crate::table::{Adoption, Atomicity, Catalog, HiveTable, TableState, not_in_transaction};
use crate::view::{View, ViewDefinition};
use crate::{Error, Result, Table};

/// What the catalogs of one transaction share.
#[derive(Debug, Default)]
pub(super) struct Status {
    pub(super) has_ended: bool,
    changed_catalog: Option<Arc<dyn Catalog>>,
}

#[derive(Debug)]
pub(super) struct StagingCatalog {
    pub(super) committed: Arc<dyn Catalog>,
    this: Weak<Self>,
    snapshot: CatalogSnapshot,
    /// Known once there is an object.
    atomicity: OnceLock<Atomicity>,
    status: Arc<Mutex<Status>>,
    /// Objects are never removed before the end, so that a position identifies one under any name.
    pub(super) objects: Mutex<Vec<Object>>,
    /// Those that it has created. No catalog can stage one, so they exist already.
    namespaces: Mutex<Vec<Namespace>>,
    /// Held while steps are played, so that each starts from what the last has left.
    pub(super) turn: tokio::sync::Mutex<()>,
}

impl StagingCatalog {
    pub(super) fn new(committed: &Arc<dyn Catalog>, status: &Arc<Mutex<Status>>) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            committed: Arc::clone(committed),
            this: Weak::clone(this),
            snapshot: CatalogSnapshot::whole(Arc::clone(committed)),
            atomicity: OnceLock::new(),
            status: Arc::clone(status),
            objects: Mutex::default(),
            namespaces: Mutex::default(),
            turn: tokio::sync::Mutex::default(),
        })
    }

    pub(super) fn has_changes(&self) -> bool {
        self.objects.lock().iter().any(Object::is_changed)
    }

    pub(super) async fn take(&self) -> Part {
        let _turn = self.turn.lock().await;
        let objects = std::mem::take(&mut *self.objects.lock());
        let namespaces = std::mem::take(&mut *self.namespaces.lock());
        Part {
            catalog: Arc::clone(&self.committed),
            atomicity: self.known_atomicity(),
            objects,
            namespaces,
        }
    }

    pub(super) fn clear(&self) {
        self.objects.lock().clear();
    }

    fn known_atomicity(&self) -> Atomicity {
        self.atomicity.get().copied().unwrap_or(Atomicity::OneTable)
    }

    fn has_ended(&self) -> bool {
        self.status.lock().has_ended
    }

    /// The position of what has this name now, which must be of this kind. It is loaded if it is new here.
    async fn find(&self, name: &TableIdent, kind: Kind) -> Result<usize> {
        let known =
            |objects: &[Object]| match objects.iter().position(|it| it.to.as_ref() == Some(name)) {
                Some(index) if objects[index].kind() == kind => Some(Ok(index)),
                Some(_) => Some(Err(kind.missing(name))),
                None => objects
                    .iter()
                    .any(|it| it.from.as_ref() == Some(name))
                    .then(|| Err(kind.missing(name))),
            };
        if let Some(found) = known(&self.objects.lock()) {
            return found;
        }
        self.learn_atomicity().await?;
        let content = match kind {
            Kind::View => {
                let view = self.snapshot.load_view(name).await?;
                Content::View(
                    StagedView { base: Some(view.clone()), current: view, versions: Vec::new() }
                        .into(),
                )
            }
            _ => Content::Table(StagedTable::new(&self.snapshot.load_table(name).await?)),
        };
        let mut objects = self.objects.lock();
        known(&objects).unwrap_or_else(|| {
            objects.push(Object { from: Some(name.clone()), to: Some(name.clone()), content });
            Ok(objects.len() - 1)
        })
    }

    async fn learn_atomicity(&self) -> Result<()> {
        let atomicity = self.committed.atomicity().await?;
        self.atomicity.get_or_init(|| atomicity);
        Ok(())
    }

    /// Checks that `name` can be given to something, and tells whether something else had it before.
    async fn check_free(&self, name: &TableIdent) -> Result<bool> {
        self.committed.namespace_properties(name.namespace()).await?;
        for kind in [Kind::Table, Kind::View] {
            match self.find(name, kind).await {
                Ok(_) => return Err(kind.taken(name)),
                Err(Error::NotFound { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(self.objects.lock().iter().any(|object| object.from.as_ref() == Some(name)))
    }

    /// Fails unless the catalog can commit this together with the changes so far: that the object at `index`, or a
    /// new one, ends up under the name `to`, and if it `writes`, with new metadata.
    pub(super) fn check_change(
        &self,
        objects: &[Object],
        index: Option<usize>,
        to: Option<&TableIdent>,
        writes: bool,
    ) -> Result<()> {
        let status = self.status.lock();
        if status.has_ended {
            return Err(ended());
        }
        let (catalog, object) = (self.name(), index.and_then(|index| objects.get(index)));
        if let Some(other) =
            status.changed_catalog.as_ref().filter(|it| !Arc::ptr_eq(it, &self.committed))
        {
            return Err(Error::InTransaction(format!(
                "a transaction can change only one catalog, and this one has changed {}",
                other.name()
            )));
        }
        let had = object.and_then(|object| object.to.as_ref());
        let from = object.and_then(|object| object.from.as_ref());
        let is_renamed =
            to.is_some() && [from, had].into_iter().flatten().any(|old| Some(old) != to);
        let writes = writes || object.is_some_and(Object::has_new_content);
        let others =
            objects.iter().enumerate().filter(|(at, it)| Some(*at) != index && it.is_changed());
        let others = others.map(|(_, other)| other).collect_vec();
        let stays = |object: &Object| object.kind() == Kind::Table && object.from == object.to;
        let limit = match self.known_atomicity() {
            Atomicity::TablesAndNames => return Ok(()),
            Atomicity::OneTable if is_renamed => "cannot rename a table in a transaction",
            _ if others.is_empty() && !(is_renamed && writes) => return Ok(()),
            Atomicity::Tables
                if object.is_some_and(stays) && from == to && others.iter().all(|it| stays(it)) =>
            {
                return Ok(());
            }
            Atomicity::Tables => {
                "can create, rename or drop only in a transaction that changes nothing else"
            }
            Atomicity::OneTable => "can change only one table in a transaction",
        };
        let changed =
            others.iter().filter_map(|other| other.to.as_ref().or(other.from.as_ref())).join(", ");
        let changed = if changed.is_empty() {
            changed
        } else {
            format!(", and this one has changed {changed}")
        };
        Err(Error::InTransaction(format!("catalog {catalog} {limit}{changed}")))
    }

    /// Checks a change, and then makes it.
    pub(super) fn change<T>(
        &self,
        index: Option<usize>,
        to: Option<&TableIdent>,
        writes: bool,
        apply: impl FnOnce(&mut Vec<Object>) -> Result<T>,
    ) -> Result<T> {
        let mut objects = self.objects.lock();
        self.check_change(&objects, index, to, writes)?;
        if let Some(name) = to
            && let Some(other) = objects.iter().position(|other| other.to.as_ref() == to)
            && Some(other) != index
        {
            return Err(objects[other].kind().taken(name));
        }
        self.status.lock().changed_catalog = Some(Arc::clone(&self.committed));
        apply(&mut objects)
    }

    async fn move_to(&self, from: &TableIdent, kind: Kind, to: Option<&TableIdent>) -> Result<()> {
        let index = self.find(from, kind).await?;
        if let Some(to) = to {
            self.check_free(to).await?;
        }
        self.change(Some(index), to, false, |objects| {
            objects.get_mut(index).ok_or_else(ended)?.to = to.cloned();
            Ok(())
        })
    }

    pub(super) fn with_table<T>(
        &self,
        index: usize,
        work: impl FnOnce(&mut StagedTable) -> T,
    ) -> Result<T> {
        self.objects.lock().get_mut(index).and_then(Object::table).map(work).ok_or_else(ended)
    }

    /// The current version of the table at `index`, linked to this transaction.
    pub(super) fn state(
        &self,
        index: usize,
        name: &TableIdent,
        creates: bool,
    ) -> Result<TableState> {
        let member =
            Member { catalog: Weak::clone(&self.this), index, name: name.clone(), creates };
        let state = self.with_table(index, |table| table.changes.preview.state().clone())?;
        Ok(TableState { enclosing: Some(Arc::new(member)), ..state })
    }

    async fn list(&self, namespace: &Namespace, kind: Kind) -> Result<Vec<TableIdent>> {
        let mut names = self.snapshot.list(namespace, kind).await?;
        let objects = self.objects.lock();
        names.retain(|name| objects.iter().all(|object| object.from.as_ref() != Some(name)));
        let own = objects.iter().filter(|it| it.kind() == kind).filter_map(|it| it.to.clone());
        Ok(names
            .into_iter()
            .chain(own.filter(|name| name.namespace() == namespace))
            .sorted()
            .collect())
    }
}

#[async_trait]
impl Catalog for StagingCatalog {
    fn name(&self) -> &str {
        self.committed.name()
    }

    fn warehouse(&self) -> Option<&str> {
        self.committed.warehouse()
    }

    fn can_remove_main_branch(&self) -> bool {
        self.committed.can_remove_main_branch()
    }

    async fn storage(&self) -> Result<Storage> {
        self.committed.storage().await
    }

    async fn list_namespaces(&self, parent: Option<&Namespace>) -> Result<Vec<Namespace>> {
        self.committed.list_namespaces(parent).await
    }

    async fn namespace_properties(&self, namespace: &Namespace) -> Result<Properties> {
        self.committed.namespace_properties(namespace).await
    }

    async fn create_namespace(&self, namespace: &Namespace, properties: Properties) -> Result<()> {
        // This one is made whenever something is first put in it, so it does no harm to leave it.
        let is_implied = *namespace == Namespace::initial() && properties.is_empty();
        self.committed.create_namespace(namespace, properties).await?;
        self.namespaces.lock().extend((!is_implied).then(|| namespace.clone()));
        Ok(())
    }

    async fn drop_namespace(&self, _: &Namespace) -> Result<()> {
        Err(not_in_transaction("drop a namespace"))
    }

    async fn update_namespace_properties(
        &self,
        _: &Namespace,
        _: Properties,
        _: &[String],
    ) -> Result<()> {
        Err(not_in_transaction("alter a namespace"))
    }

    async fn register_table(&self, _: &TableIdent, _: &str) -> Result<TableState> {
        Err(not_in_transaction("register a table"))
    }

    async fn adopt_copied(&self) -> Result<Vec<Adoption>> {
        Err(not_in_transaction("adopt a warehouse"))
    }

    async fn load_hive_table(&self, name: &TableIdent) -> Result<Option<HiveTable>> {
        self.committed.load_hive_table(name).await
    }

    async fn rename_hive_table(&self, _: &TableIdent, _: Option<&TableIdent>) -> Result<()> {
        Err(not_in_transaction("migrate a table"))
    }

    async fn list_tables(&self, namespace: &Namespace) -> Result<Vec<TableIdent>> {
        self.list(namespace, Kind::Table).await
    }

    async fn list_views(&self, namespace: &Namespace) -> Result<Vec<TableIdent>> {
        self.list(namespace, Kind::View).await
    }

    /// A table that is refreshed after the end of its transaction is the catalog's again.
    async fn load_table(&self, table: &TableIdent) -> Result<TableState> {
        if self.has_ended() {
            return self.committed.load_table(table).await;
        }
        self.state(self.find(table, Kind::Table).await?, table, false)
    }

    async fn commit_table(&self, table: &TableIdent, commit: Commit) -> Result<TableState> {
        if self.has_ended() {
            return self.committed.commit_table(table, commit).await;
        }
        Err(not_in_transaction("send a commit to the catalog"))
    }

    async fn stage_table(
        &self,
        table: &TableIdent,
        mut creation: TableCreation,
    ) -> Result<TableState> {
        creation.reuses_name = self.check_free(table).await?;
        self.check_change(&self.objects.lock(), None, Some(table), true)?;
        let mut state = self.committed.stage_table(table, creation.clone()).await?;
        if state.provisional.is_some() {
            state.abandon().await;
            return Err(not_in_transaction("create a table in a catalog that cannot stage it"));
        }
        let lies_in = |object: &mut Object, state: &TableState| {
            let folder = state.metadata.location();
            (object.from.is_some() || object.to.is_some())
                && object
                    .table()
                    .is_some_and(|other| other.changes.preview.metadata().location() == folder)
        };
        if self.objects.lock().iter_mut().any(|other| lies_in(other, &state)) {
            creation.reuses_name = true;
            state = self.committed.stage_table(table, creation).await?;
        }
        if self.objects.lock().iter_mut().any(|other| lies_in(other, &state)) {
            let folder = state.metadata.location();
            return Err(Error::Invalid(format!("{folder} already holds another table")));
        }
        let staged = Table::of_catalog(state, Arc::clone(&self.committed), table);
        let index = {
            let mut objects = self.objects.lock();
            objects.push(Object {
                from: None,
                to: None,
                content: Content::Table(StagedTable::new(&staged)),
            });
            objects.len() - 1
        };
        self.state(index, table, true)
    }

    async fn rename_table(&self, from: &TableIdent, to: &TableIdent) -> Result<()> {
        self.move_to(from, Kind::Table, Some(to)).await
    }

    async fn drop_table(&self, table: &TableIdent) -> Result<()> {
        self.move_to(table, Kind::Table, None).await
    }

    async fn update_view_properties(
        &self,
        _: &TableIdent,
        _: Properties,
        _: &[String],
    ) -> Result<()> {
        Err(Error::InTransaction(
            "cannot change a view's properties inside a transaction".to_owned(),
        ))
    }

    async fn rename_view(&self, from: &TableIdent, to: &TableIdent) -> Result<()> {
        self.move_to(from, Kind::View, Some(to)).await
    }

    async fn drop_view(&self, view: &TableIdent) -> Result<()> {
        self.move_to(view, Kind::View, None).await
    }

    async fn load_view(&self, view: &TableIdent) -> Result<View> {
        let index = self.find(view, Kind::View).await?;
        match self.objects.lock().get(index).map(|object| &object.content) {
            Some(Content::View(view)) => Ok(view.current.clone()),
            _ => Err(ended()),
        }
    }

    async fn create_view(
        &self,
        view: &TableIdent,
        definition: ViewDefinition,
        replace: bool,
    ) -> Result<()> {
        let index = match self.find(view, Kind::View).await {
            Ok(index) if replace => Some(index),
            Ok(_) | Err(Error::NotFound { .. }) => self.check_free(view).await.map(|_| None)?,
            Err(error) => return Err(error),
        };
        if self.known_atomicity() == Atomicity::OneTable {
            return Err(Error::InTransaction(format!(
                "catalog {} cannot create a view in a transaction",
                self.name()
            )));
        }
        self.change(index, Some(view), true, |objects| {
            match index.and_then(|index| objects.get_mut(index)).map(|object| &mut object.content) {
                Some(Content::View(staged)) => {
                    staged.current = View::replacing(Some(&staged.current), definition.clone());
                    staged.versions.push(definition);
                }
                _ => {
                    let current = View::replacing(None, definition.clone());
                    let staged = StagedView { base: None, current, versions: vec![definition] };
                    objects.push(Object {
                        from: None,
                        to: Some(view.clone()),
                        content: Content::View(staged.into()),
                    });
                }
            }
            Ok(())
        })
    }
}
