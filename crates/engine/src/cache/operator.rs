//! `cache`: each element is made once, and kept in memory or in files.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Deserialize;

use super::filling::{Current, Filling, FirstPass, Mixed, Recording, Replay, Rules};
use super::spec::without_objects;
use super::store::Home;
use super::{disk, key, placement, sources};
use crate::random::mix;
use crate::sync::Mutex;
use crate::{
    Cardinality, Chunk, Error, Operator, Parts, Pass, Plan, Properties, Result, Spec, Stream,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cache {
    /// A folder. Without one, the elements are kept in memory.
    path: Option<PathBuf>,
    /// Stands for whatever the cache cannot tell the changes of.
    key: Option<String>,
    #[serde(default)]
    freeze: bool,
    /// Tells apart the caches that one call put on several branches.
    #[serde(skip)]
    branch: usize,
    #[serde(skip)]
    slots: Mutex<Slots>,
}

#[derive(Default)]
struct Slots {
    /// A rewrite may put the step on other data, such as one rank's files. Each gets a slot.
    by_input: HashMap<u64, Slot>,
    /// The latest runs that have checked their slot, and the inputs that they did so for.
    checked: VecDeque<(u64, Plan, Current)>,
}

#[derive(Default)]
struct Slot {
    current: Current,
    /// The seeds and options that the current store is for.
    setting: u64,
    /// Before this, a look at single elements does not repeat a slow check of files.
    rest_until: Option<Instant>,
}

impl Cache {
    /// The store for this pass, and where it is kept. Each run first checks that it is still right.
    fn filling(&self, plan: &Plan, pass: &Pass) -> Result<(Arc<Filling>, Current)> {
        const REMEMBERED_RUNS: usize = 16;
        let (input, Slots { by_input, checked }) = (&plan.inputs[0], &mut *self.slots.lock());
        let known = checked.iter().find(|(run, known, _)| *run == pass.run.uid && known.is(input));
        if let Some((.., current)) = known
            && let Some(filling) = current.lock().clone()
        {
            return Ok((filling, current.clone()));
        }
        let slot = by_input.entry(key::in_process(input)).or_default();
        let filling = self.check(slot, input, pass)?;
        checked.push_front((pass.run.uid, input.clone(), slot.current.clone()));
        checked.truncate(REMEMBERED_RUNS);
        Ok((filling, slot.current.clone()))
    }

    fn check(&self, slot: &mut Slot, input: &Plan, pass: &Pass) -> Result<Arc<Filling>> {
        const SLOW_CHECK: Duration = Duration::from_millis(100);
        let (current, start) = (slot.current.lock().clone(), Instant::now());
        let (order, exact) = (key::order(input, pass), pass.run.options.exact == Some(true));
        // The key of a cache in files covers its functions.
        let versions = if self.path.is_none() { key::versions(input) } else { 0 };
        let setting = mix(mix(order, exact.into()), versions);
        let current = current.filter(|current| setting == slot.setting && current.is_usable());
        let is_look = pass.run.spends.is_none() && !pass.plan.any_step(|step| step.shards);
        let is_resting =
            self.path.is_none() || (is_look && slot.rest_until.is_some_and(|until| start < until));
        let filling = match current {
            Some(current) if is_resting => current,
            current => {
                let fresh = self.new_filling(input, order, exact)?;
                let filling = match current {
                    Some(current)
                        if current.store.home == fresh.store.home
                            && current.store.has_its_files()
                            && sources::are_unchanged(&current.store.sources.list())? =>
                    {
                        current
                    }
                    _ => Arc::new(fresh),
                };
                let spent = start.elapsed();
                slot.rest_until = (spent > SLOW_CHECK).then(|| start + 10 * spent);
                filling
            }
        };
        // A frozen order that this process has begun must not be finished with another's.
        if !filling.store.is_complete() && (filling.shares_parts || filling.store.stored() == 0) {
            filling.store.adopt_published(filling.rules.names.older.as_deref())?;
        }
        pass.run.caches.add(&filling);
        slot.setting = setting;
        *slot.current.lock() = Some(filling.clone());
        Ok(filling)
    }

    fn new_filling(&self, input: &Plan, order: u64, exact: bool) -> Result<Filling> {
        // A key names one version of a source's data, however that was drawn.
        let runs_code = |step: &&Plan| {
            !step.functions.is_empty() || (step.operator.code().is_some() && self.key.is_none())
        };
        let steady =
            key::live_steps(input).into_iter().filter(|step| !self.freeze && runs_code(step));
        let mut rules = Rules { steady: steady.cloned().collect(), ..Rules::default() };
        let mut home = Home::Memory;
        if let Some(folder) = &self.path {
            if self.key.is_none() {
                rules.seen = input.steps().iter().map(|step| step.step.uid).collect();
            }
            // A frozen cache keeps the order that was drawn first, whatever a later seed.
            let context = format!("{:?}", (self.branch, exact, (!self.freeze).then_some(order)));
            let (input, given) = (input.clone(), self.key.clone());
            let find = move || key::of_content(&input, given.as_deref(), &context);
            rules.names = find()?;
            let key = rules.names.key.clone();
            home = Home::Cache(folder.clone(), key.clone());
            rules.is_current = Some(Box::new(move || Ok(find()?.key == key)));
        }
        Ok(Filling::new(home, Arc::new(rules), !self.freeze || order == 0))
    }

    /// The input always sees one epoch, so that elements made in different passes belong together.
    fn inner_pass(pass: &Pass) -> Pass {
        let mut inner = pass.clone();
        inner.epoch = mix(0, 0);
        inner
    }

    fn first_pass(
        filling: &Filling,
        current: Current,
        plan: &Plan,
        pass: &Pass,
    ) -> Result<FirstPass> {
        let own = Arc::new(filling.afresh());
        pass.run.caches.add(&own);
        let recording = Recording::open(own, plan, &Self::inner_pass(pass))?;
        Ok(FirstPass { recording, current })
    }

    fn on_branch(&self, branch: usize, input: Plan, plan: &Plan) -> Result<Plan> {
        if branch == 0 {
            return plan.with_inputs(vec![input]);
        }
        let cache = Self { branch, ..crate::registry::parse("cache", &plan.params)? };
        Plan::new(
            "cache",
            cache,
            Parts { params: plan.params.clone(), inputs: vec![input], ..Parts::default() },
        )
    }
}

impl Operator for Cache {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        self.path = self.path.as_deref().map(disk::local_folder).transpose()?;
        if self.key.is_some() && self.path.is_none() {
            return Err(Error::plan("only a cache in files has a key").remedy("Give a path too"));
        }
        parts.expect(1, 0)
    }

    fn properties(&self) -> Properties {
        Properties { mixes_fully: true, ..Properties::default() }
    }

    fn lower(&self, plan: &Plan) -> Result<Option<Plan>> {
        let input = &plan.inputs[0];
        if !self.freeze && placement::is_reshuffled(input) {
            let mut branches = 0..;
            let mut cache = |input| self.on_branch(branches.next().unwrap_or(0), input, plan);
            return placement::beneath_shuffles(input, &mut cache).map(Some);
        }
        let may_be_endless = !input.is_sequential() || input.any_step(|step| step.repeats);
        if may_be_endless && input.cardinality()? == Cardinality::Infinite {
            if input.properties.repeats {
                return input.with_inputs(vec![plan.with_inputs(input.inputs.clone())?]).map(Some);
            }
            return Err(Error::plan("the input is endless, so the cache would grow without end")
                .remedy("Put cache before repeat, or after take"));
        }
        if !self.freeze {
            placement::refuse_random(input, self.key.is_some())?;
        }
        Ok(None)
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        plan.inputs[0].cardinality()
    }

    fn is_indexed(&self, plan: &Plan) -> Result<bool> {
        plan.inputs[0].is_indexed()
    }

    fn fetch(&self, plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        self.filling(plan, pass)?.0.fetch(
            &plan.inputs[0],
            positions,
            &Self::inner_pass(pass),
            pass.epoch,
        )
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        let (filling, current) = self.filling(plan, pass)?;
        Ok(if filling.store.is_complete() {
            Box::new(Replay::new(filling, HashMap::new(), None, plan))
        } else {
            Box::new(Self::first_pass(&filling, current, plan, pass)?)
        })
    }

    fn stream_mixed(&self, plan: &Plan, key: u64, pass: &Pass) -> Result<Option<Box<dyn Stream>>> {
        let (filling, current) = self.filling(plan, pass)?;
        Ok(Some(if filling.store.is_complete() {
            Box::new(Replay::new(filling, HashMap::new(), Some(key), plan))
        } else {
            let first = Some(Self::first_pass(&filling, current, plan, pass)?);
            Box::new(Mixed { first, replay: None, key, plan: plan.clone() })
        }))
    }

    fn spec(&self, plan: &Plan) -> Spec {
        let spec = plan.inputs[0].spec();
        if self.path.is_some() { without_objects(spec) } else { spec }
    }

    /// Where the elements are kept makes no difference to them.
    fn identity(&self, _plan: &Plan) -> Result<String> {
        Ok(format!("freeze={}", self.freeze))
    }

    fn content_key(&self, _plan: &Plan) -> Result<String> {
        Ok(format!("{:?}", (self.freeze, &self.key)))
    }

    fn explain(&self, plan: &Plan) -> Vec<String> {
        let place = if self.path.is_some() { "in files" } else { "in memory" };
        let slots = self.slots.lock();
        let slot = slots.by_input.get(&key::in_process(&plan.inputs[0]));
        let current = slot.and_then(|slot| slot.current.lock().clone());
        vec![match current.as_ref().map(|current| &current.store) {
            Some(store) if store.is_complete() => format!("{place}, complete"),
            Some(store) if store.stored() > 0 => {
                format!("{place}, {} stored so far", store.stored())
            }
            _ => format!("{place}, filled by the first pass"),
        }]
    }
}
