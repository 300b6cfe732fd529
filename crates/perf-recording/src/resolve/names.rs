//! Interned text, so that names compare as numbers.

use std::sync::Arc;

use foldhash::HashMap;

/// Equal ids mean equal text.
pub type NameId = u32;

#[derive(Default)]
pub struct Names {
    names: Vec<Arc<str>>,
    name_ids: HashMap<Arc<str>, NameId>,
}

impl Names {
    pub fn name(&self, name: NameId) -> &str {
        &self.names[name as usize]
    }

    pub fn intern(&mut self, name: &str) -> NameId {
        let known = self.name_ids.get(name).copied();
        known.unwrap_or_else(|| self.intern_shared(name.into()))
    }

    pub(crate) fn intern_shared(&mut self, name: Arc<str>) -> NameId {
        *self.name_ids.entry(name).or_insert_with_key(|name| {
            self.names.push(Arc::clone(name));
            self.names.len() as u32 - 1
        })
    }
}
