//! Interned text, so that names compare as numbers.

use std::rc::Rc;

use foldhash::HashMap;

/// Equal ids mean equal text.
pub type NameId = u32;

#[derive(Default)]
pub struct Names {
    names: Vec<Rc<str>>,
    name_ids: HashMap<Rc<str>, NameId>,
}

impl Names {
    pub fn name(&self, name: NameId) -> &str {
        &self.names[name as usize]
    }

    pub fn intern(&mut self, name: &str) -> NameId {
        self.name_ids.get(name).copied().unwrap_or_else(|| {
            let (name, id) = (Rc::<str>::from(name), self.names.len() as u32);
            self.names.push(Rc::clone(&name));
            self.name_ids.insert(name, id);
            id
        })
    }
}
