//! Fails one chosen call.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use tests::{Call, Watcher};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Moment {
    /// The call has no effect.
    Before,
    /// It takes effect, and its reply is lost. For a read, that is the same as `Before`.
    After,
    /// It takes effect, and nothing answers from then on.
    Outage,
}

/// Calls run side by side, so one is named by what it looks like and not by its place among all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    call: String,
    occurrence: usize,
    pub moment: Moment,
}

#[derive(Debug, Default)]
pub struct Injector {
    fault: Option<Fault>,
    has_struck: AtomicBool,
    counts: Mutex<HashMap<(String, Moment), usize>>,
    chances: Mutex<Vec<Fault>>,
}

impl Injector {
    pub fn of(fault: &Fault) -> Self {
        Self { fault: Some(fault.clone()), ..Self::default() }
    }

    pub fn has_struck(&self) -> bool {
        self.has_struck.load(Ordering::SeqCst)
    }

    /// Every fault that the calls so far were open to.
    pub fn chances(&self) -> Vec<Fault> {
        self.chances.lock().unwrap().clone()
    }

    fn pass(&self, call: &Call, moment: Moment) -> object_store::Result<()> {
        // Ids and version numbers differ from run to run.
        let name = call.path.rsplit('/').next().unwrap_or_default().split(['-', '.']);
        let words: Vec<_> = name.filter(|word| !word.contains(char::is_numeric)).collect();
        let words: Vec<_> =
            words.into_iter().filter(|word| !word.chars().all(|c| c.is_ascii_hexdigit())).collect();
        let call = format!("{} {}", call.method, words.join("."));

        let mut counts = self.counts.lock().unwrap();
        let count = counts.entry((call.clone(), moment)).or_default();
        *count += 1;
        let chance = Fault { call, occurrence: *count, moment };
        let strikes = self.fault.as_ref() == Some(&chance);
        self.chances.lock().unwrap().push(chance);
        self.has_struck.fetch_or(strikes, Ordering::SeqCst);
        let lasts = self.fault.as_ref().is_some_and(|fault| fault.moment == Moment::Outage);
        if strikes || (lasts && self.has_struck()) {
            return Err(object_store::Error::Generic { store: "test", source: "injected".into() });
        }
        Ok(())
    }
}

#[async_trait]
impl Watcher for Injector {
    async fn before(&self, call: &Call) -> object_store::Result<()> {
        self.pass(call, Moment::Before)
    }

    async fn after(&self, call: &Call) -> object_store::Result<()> {
        if call.is_read() {
            return Ok(());
        }
        self.pass(call, Moment::After).and_then(|()| self.pass(call, Moment::Outage))
    }
}
