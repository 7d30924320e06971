//! The statements of a history, as a script that the shell can run again.

use std::collections::BTreeMap;

use super::table::TABLE;

#[derive(Default)]
pub struct Script {
    statements: Vec<String>,
    /// For each snapshot id, the first statement after which a branch named it, and that branch.
    heads: BTreeMap<i64, (usize, &'static str)>,
}

impl Script {
    pub fn push(&mut self, statement: String) {
        self.statements.push(statement);
    }

    pub fn pop(&mut self) {
        self.statements.pop();
    }

    /// Notes the snapshot that a branch has after the last statement.
    pub fn note_head(&mut self, branch: &'static str, id: i64) {
        self.heads.entry(id).or_insert((self.statements.len() - 1, branch));
    }

    /// Snapshot ids differ in each run, so a tag stands for each from its commit until its last use.
    pub fn text(&self) -> String {
        let mut lines: Vec<_> = self.statements.iter().map(|sql| format!("{sql};\n")).collect();
        for (id, &(made, branch)) in &self.heads {
            let id = id.to_string();
            let Some(last) = lines.iter().rposition(|line| line.contains(&id)) else { continue };
            lines.iter_mut().for_each(|line| *line = line.replace(&id, &format!("'after{made}'")));
            lines[made] +=
                &format!("ALTER TABLE {TABLE} CREATE TAG after{made} AS OF VERSION '{branch}';\n");
            lines[last] += &format!("ALTER TABLE {TABLE} DROP TAG after{made};\n");
        }
        lines.concat()
    }
}
