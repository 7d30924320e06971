//! A metastore that lasts as long as the process.

use std::collections::BTreeMap;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::metastore::{Capabilities, Metastore, Pointer, Replacement, Swap, updated};
use super::{Namespace, TableIdent};
use crate::Result;
use crate::ident::Kind;
use crate::spec::Properties;
use crate::table::Entries;

#[derive(Default)]
pub(super) struct Memory {
    namespaces: Mutex<BTreeMap<Namespace, Properties>>,
    pointers: Mutex<BTreeMap<TableIdent, Pointer>>,
}

#[async_trait]
impl Metastore for Memory {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            views: true,
            transactions: true,
            nested_namespaces: true,
            default_namespace: true,
            ..Capabilities::default()
        }
    }

    async fn namespaces(&self) -> Result<Vec<Namespace>> {
        let mut all: Vec<_> = self.namespaces.lock().keys().cloned().collect();
        all.extend(self.pointers.lock().keys().map(|name| name.namespace().clone()));
        Ok(all)
    }

    async fn namespace(&self, namespace: &Namespace) -> Result<Option<Properties>> {
        let is_in_use = self.namespaces().await?.iter().any(|other| other.is_within(namespace));
        Ok(is_in_use.then(|| self.namespaces.lock().get(namespace).cloned().unwrap_or_default()))
    }

    async fn create_namespace(
        &self,
        namespace: &Namespace,
        properties: Properties,
    ) -> Result<bool> {
        let mut namespaces = self.namespaces.lock();
        Ok(!namespaces.contains_key(namespace)
            && namespaces.insert(namespace.clone(), properties).is_none())
    }

    async fn update_namespace(
        &self,
        namespace: &Namespace,
        set: Properties,
        remove: &[String],
    ) -> Result<()> {
        let mut namespaces = self.namespaces.lock();
        let properties = namespaces.entry(namespace.clone()).or_default();
        *properties = updated(std::mem::take(properties), set, remove);
        Ok(())
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        self.namespaces.lock().remove(namespace);
        Ok(())
    }

    async fn entries(&self, namespace: &Namespace) -> Result<Vec<(String, Pointer)>> {
        let pointers = self.pointers.lock();
        let inside = pointers.iter().filter(|(name, _)| name.namespace() == namespace);
        Ok(inside.map(|(name, pointer)| (name.name().to_owned(), pointer.clone())).collect())
    }

    async fn pointer(&self, name: &TableIdent) -> Result<Option<Pointer>> {
        Ok(self.pointers.lock().get(name).cloned())
    }

    async fn swap(&self, name: &TableIdent, swap: &Swap<'_>) -> Result<bool> {
        let mut pointers = self.pointers.lock();
        let is_current = pointers.get(name).map(|pointer| pointer.file.as_str()) == swap.from;
        if is_current {
            pointers.insert(name.clone(), Pointer::new(swap.kind(), swap.to));
        }
        Ok(is_current)
    }

    async fn rename(&self, from: &TableIdent, to: &TableIdent) -> Result<()> {
        let mut pointers = self.pointers.lock();
        if let Some(other) = pointers.get(to) {
            return Err(other.kind.taken(to));
        }
        let pointer = pointers.remove(from).ok_or_else(|| Kind::Table.missing(from))?;
        pointers.insert(to.clone(), pointer);
        Ok(())
    }

    async fn remove(&self, name: &TableIdent) -> Result<()> {
        self.pointers.lock().remove(name);
        Ok(())
    }

    async fn entries_of(&self, names: Option<&[TableIdent]>) -> Result<Entries> {
        let pointers = self.pointers.lock();
        let entry = |(name, pointer): (&TableIdent, &Pointer)| (name.clone(), pointer.entry());
        Ok(match names {
            Some(names) => {
                names.iter().filter_map(|name| pointers.get_key_value(name)).map(entry).collect()
            }
            None => pointers.iter().map(entry).collect(),
        })
    }

    async fn replace_all(&self, replacements: &[Replacement<'_>]) -> Result<bool> {
        let mut pointers = self.pointers.lock();
        let is_current =
            |it: &Replacement| pointers.get(it.name).map(Pointer::entry).as_ref() == it.from;
        if !replacements.iter().all(is_current) {
            return Ok(false);
        }
        for &Replacement { name, to, .. } in replacements {
            match to {
                Some(to) => pointers.insert(name.clone(), Pointer::new(to.kind, &to.metadata_file)),
                None => pointers.remove(name),
            };
        }
        Ok(true)
    }
}
