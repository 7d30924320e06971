//! Steps that move branches and tags, or maintain the table.

use super::dice::Dice;
use super::filters::Filter;
use super::table::{MAIN, Model, Step, TABLE, is_tag, list};

fn call(procedure: &str, arguments: &str) -> Step {
    Step::new(format!("CALL system.{procedure}(table => '{TABLE}'{arguments})"))
}

fn noun(name: &str) -> &'static str {
    if is_tag(name) { "TAG" } else { "BRANCH" }
}

impl Model {
    pub fn set_ref(&mut self, dice: &mut Dice) -> Option<Step> {
        let name = dice.pick(["audit", "audit", "trial", "tag1", "tag2"]);
        let state = if dice.one_in(2) { self.refs[MAIN] } else { dice.pick(self.live_states()) };
        let verb = if self.refs.insert(name, state).is_some() { "REPLACE" } else { "CREATE" };
        Some(Step::new(format!(
            "ALTER TABLE {TABLE} {verb} {} {name} AS OF VERSION {{{state}}}",
            noun(name)
        )))
    }

    pub fn drop_ref(&mut self, dice: &mut Dice) -> Option<Step> {
        let name = dice.any(self.refs.keys().copied().filter(|name| *name != MAIN))?;
        self.refs.remove(name);
        Some(Step::new(format!("ALTER TABLE {TABLE} DROP {} {name}", noun(name))))
    }

    pub fn roll_back(&mut self, dice: &mut Dice) -> Option<Step> {
        let (procedure, state) =
            match dice.any(self.lineage(self.refs[MAIN]).into_iter().skip(1).take(4)) {
                Some(ancestor) if dice.one_in(2) => ("rollback_to_snapshot", ancestor),
                _ => ("set_current_snapshot", dice.pick(self.live_states())),
            };
        self.refs.insert(MAIN, state);
        let stand_in = Some(call("set_current_snapshot", &format!(", ref => {{{state}}}")).sql);
        Some(Step { stand_in, ..call(procedure, &format!(", snapshot_id => {{{state}}}")) })
    }

    pub fn fast_forward(&mut self, dice: &mut Dice) -> Option<Step> {
        let (branch, to) = (self.branch(dice), self.branch(dice));
        self.lineage(self.refs[to])[1..].contains(&self.refs[branch]).then(|| {
            self.refs.insert(branch, self.refs[to]);
            call("fast_forward", &format!(", branch => '{branch}', to => '{to}'"))
        })
    }

    /// A call that may commit to `main`, and must leave its rows as they are.
    fn rewrite(&mut self, procedure: &str, arguments: &str) -> Step {
        self.commit(MAIN, self.rows(MAIN).to_vec());
        Step { branch: Some(MAIN), ..call(procedure, arguments) }
    }

    pub fn compact_data(&mut self, dice: &mut Dice) -> Option<Step> {
        let options = [
            "'rewrite-all', 'true'",
            "'min-input-files', '2'",
            "'delete-file-threshold', '1'",
            "'partial-progress.enabled', 'true', 'partial-progress.max-commits', '2'",
            "'remove-dangling-deletes', 'true'",
        ];
        let chosen = dice.some(3, options);
        let mut arguments = format!(", options => map({})", chosen.join(", "));
        let keys = list(dice.some(2, &self.columns), |column| column.path.clone());
        let variant = dice.below(6);
        arguments += &match variant {
            0 => format!(", strategy => 'sort', sort_order => '{keys}'"),
            1 => format!(", strategy => 'sort', sort_order => 'zorder({keys})'"),
            2 => format!(
                ", where => '{}'",
                Filter::random(dice, &self.columns).sql.replace('\'', "''")
            ),
            _ => String::new(),
        };
        let step = self.rewrite("rewrite_data_files", &arguments);
        if chosen.contains(&options[0]) && variant != 2 {
            self.states.last_mut()?.spec = Some(self.spec);
        }
        let may_refuse = (variant == 2).then_some("only by comparing columns with constants");
        Some(Step { may_refuse, only_ours: matches!(variant, 1 | 2), ..step })
    }

    pub fn compact_deletes(&mut self, dice: &mut Dice) -> Option<Step> {
        let options = dice.pick(["'rewrite-all', 'true'", "'min-input-files', '2'"]);
        let arguments = format!(", options => map({options})");
        (self.version > 1).then(|| self.rewrite("rewrite_position_delete_files", &arguments))
    }

    pub fn compact_manifests(&mut self, _: &mut Dice) -> Option<Step> {
        Some(self.rewrite("rewrite_manifests", ""))
    }

    pub fn expire(&mut self, dice: &mut Dice) -> Option<Step> {
        self.first_unexpired = self.states.len();
        self.states.iter_mut().for_each(|state| state.parent = None);
        let (count, cleans) = (dice.pick([1, 2, 5]), dice.one_in(2));
        let arguments = format!(
            ", older_than => TIMESTAMP '2999-01-01 00:00:00', retain_last => {count}, clean_expired_metadata => {cleans}"
        );
        Some(Step { retains: Some(count), ..call("expire_snapshots", &arguments) })
    }
}
