//! Numbers a model's materials.

use std::collections::HashMap;

/// Names in the order of their first use. Materials with one name are one material.
#[derive(Default)]
pub(crate) struct Materials {
    pub names: Vec<String>,
    numbers: HashMap<String, u32>,
}

impl Materials {
    pub fn number(&mut self, name: &str) -> u32 {
        if let Some(&number) = self.numbers.get(name) {
            return number;
        }
        let number = self.names.len() as u32;
        self.numbers.insert(name.to_owned(), number);
        self.names.push(name.to_owned());
        number
    }
}
