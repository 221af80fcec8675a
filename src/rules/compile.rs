//! From files to rules.

use std::sync::Arc;

use foldhash::HashMap;

use super::expectation::Expectation;
use super::index::KeyIndex;
use super::plan::Plan;
use super::rule::{self, Origin, Rule};
use super::words::{Reader, choose};
use super::{Bearing, Mode, Problems, RuleId, Rules, Source, lint, syntax, yaml};
use crate::command::Table;

const PACKS: [(&str, &str); 4] = [
    ("default", include_str!("../../rules/packs/default.yaml")),
    ("strict", include_str!("../../rules/packs/strict.yaml")),
    ("flushable", include_str!("../../rules/packs/flushable.yaml")),
    ("none", include_str!("../../rules/packs/none.yaml")),
];

struct Compiler<'a> {
    table: &'a Table,
    sources: Vec<Source>,
    rules: Vec<Rule>,
    expectations: Vec<Expectation>,
    problems: Problems,
    /// The pack to load next, and the source that asked for it.
    extends: Option<(&'static str, usize)>,
}

impl Rules {
    /// Compiles the files in order, and then the pack that they extend. `observe` puts every rule
    /// in that mode. Only commands from `table` may be judged by the result.
    pub fn compile(sources: &[Source], table: Arc<Table>, observe: bool) -> Result<Self, Problems> {
        let mut compiler = Compiler {
            table: &table,
            sources: Vec::new(),
            rules: Vec::new(),
            expectations: Vec::new(),
            problems: Problems::default(),
            extends: None,
        };
        for source in sources {
            compiler.add(source.clone(), false);
        }
        compiler.check_names();
        compiler.extends.get_or_insert(("default", 0));
        while let Some((name, _)) = compiler.extends.take().filter(|(name, _)| *name != "none") {
            let text = choose("pack", name, &PACKS).unwrap_or_default().into();
            compiler.add(Source { name: format!("packs/{name}.yaml"), text }, true);
        }

        let Compiler { sources, mut rules, expectations, mut problems, .. } = compiler;
        if !problems.is_empty() {
            return Err(problems);
        }
        let index = KeyIndex::new(&rules).map_err(|error| {
            problems.error(&sources[0], None, &format!("the key patterns are too large: {error}"));
            problems
        })?;
        let warnings = lint::warnings(&rules, &sources, &table);
        if observe {
            rules.iter_mut().for_each(|rule| rule.mode = Mode::Observe);
        }
        let plans: Vec<_> = table.commands().iter().map(|it| Plan::new(it, &rules)).collect();
        let gates = plans.iter().map(|plan| plan.gate).collect();
        let with_memory = rules.iter().filter(|it| it.quota.is_some()).map(|it| it.id).collect();
        let scripts = super::scripts::Memory::new(&rules);
        Ok(Self {
            cachings: rules.iter().filter_map(Rule::caching).collect(),
            bearings: table.commands().iter().map(Bearing::of).collect(),
            gates,
            weighs_any: plans.iter().any(|plan| plan.gate.weighs),
            plans,
            rules,
            index,
            with_memory,
            table,
            scripts,
            sources,
            expectations,
            warnings,
        })
    }
}

impl Compiler<'_> {
    fn add(&mut self, source: Source, is_pack: bool) {
        let problems_before = self.problems.len();
        if let Some(file) = yaml::read::<syntax::File>(&source, &mut self.problems) {
            let is_well_formed = self.problems.len() == problems_before;
            self.add_file(&source, &file, is_pack, is_well_formed);
        }
        self.sources.push(source);
    }

    fn add_file(
        &mut self,
        source: &Source,
        file: &syntax::File,
        is_pack: bool,
        is_well_formed: bool,
    ) {
        let (number, reader) =
            (self.sources.len(), &mut Reader { source, problems: &mut self.problems });
        let syntax::File { extends, mode, rules, tests } = file;
        // A file caught half written must not quietly take the rules away.
        if is_well_formed
            && extends.is_none()
            && mode.is_none()
            && rules.is_none()
            && tests.is_none()
        {
            let message = "the file is empty; for no rules of your own, write `extends: default`";
            reader.problems.error(source, None, message);
        }

        let names = PACKS.map(|(name, _)| (name, name));
        let pack = reader.one(extends, |text| match self.extends {
            Some((_, other)) => Err(format!("{} already sets `extends`", self.sources[other].name)),
            None => choose("pack", text, &names),
        });
        self.extends = pack.map(|name| (name, number)).or(self.extends);

        let mode = reader.one(mode, rule::mode).unwrap_or(Mode::Enforce);
        for written in rules.iter().flatten() {
            let (id, problems_before) = (RuleId(self.rules.len() as u32), reader.problems.len());
            let rule = Rule::read(
                reader,
                written,
                id,
                Origin { source: number, is_pack, mode },
                self.table,
            );
            if is_well_formed && reader.problems.len() == problems_before && rule.sets_nothing() {
                reader.error(
                    rule.at,
                    "this rule needs an `action`, `limits`, `rate`, `ttl`, `memory`, `cache` or `lazy_free`",
                );
            }
            self.rules.push(rule);
        }
        for test in tests.iter().flatten().filter(|_| !is_pack) {
            self.expectations.extend(Expectation::read(reader, test, number));
        }
    }

    fn check_names(&mut self) {
        let mut seen = HashMap::<&str, &Rule>::default();
        for rule in self.rules.iter().filter(|rule| !rule.name.is_empty()) {
            if let Some(other) = seen.insert(&rule.name, rule) {
                let message =
                    format!("this name is taken by the rule at {}", other.place(&self.sources));
                self.problems.error(&self.sources[rule.origin.source], Some(rule.at), &message);
            }
        }
    }
}
