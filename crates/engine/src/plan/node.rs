//! One step with its inputs.

use std::any::Any;
use std::collections::HashSet;
use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use serde::de::DeserializeOwned;

use super::{Seeds, StepMemory};
use crate::resume::{Bookmark, History, Wanted};
use crate::runtime::{Pace, Positions, activity};
use crate::stats::Meter;
use crate::sync::ForkSafe;
use crate::{
    Cardinality, Chunk, Column, Concurrency, Function, Json, Opaque, Operator, Options, Parts,
    Pass, Properties, Result, Spec, Stream, Task, Value, limits, registry,
};

#[derive(Clone)]
pub struct Plan(Arc<Node>);

pub struct Node {
    pub name: &'static str,
    pub params: Json,
    pub inputs: Vec<Plan>,
    pub functions: Vec<Arc<dyn Function>>,
    pub values: Vec<Value>,
    pub operator: Arc<dyn Operator>,
    pub properties: Properties,
    pub step: Arc<Step>,
    /// The step as the user wrote it, if this plan was lowered from it.
    written: Option<Plan>,
    depth: u64,
    serial: bool,
    limits_parallelism: bool,
    sequential: bool,
    cardinality: OnceLock<Cardinality>,
    indexed: OnceLock<bool>,
    /// This step's and those of all steps beneath it as they were written, once each.
    kinds: Vec<Kind>,
    memo: OnceLock<Box<dyn Any + Send + Sync>>,
}

/// What many steps have in common, so that a long plan can be asked about without a walk.
#[derive(Clone, Copy, PartialEq)]
pub struct Kind {
    pub name: &'static str,
    pub properties: Properties,
    pub has_functions: bool,
}

/// What a step keeps through rewrites and between passes.
pub struct Step {
    pub uid: u64,
    pub memory: ForkSafe<StepMemory>,
    /// What it costs to make the step's input.
    pub input_pace: Arc<Pace>,
    /// What the step's own work costs.
    pub own_pace: Arc<Pace>,
    /// What it costs to make the step's output, and to hand that to the consumer.
    pub output_pace: Arc<Pace>,
    pub(crate) delivery_pace: Arc<Pace>,
    pub(crate) latest: ForkSafe<Option<Arc<Meter>>>,
}

impl Deref for Plan {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.0
    }
}

impl Plan {
    /// Builds a step from JSON parameters.
    pub fn build<O: Operator + DeserializeOwned>(
        name: &'static str,
        mut parts: Parts,
    ) -> Result<Self> {
        if parts.params.is_null() {
            parts.params = serde_json::json!({});
        }
        Self::new(name, registry::parse::<O>(name, &parts.params)?, parts)
    }

    /// Builds a step around an operator that has no JSON form.
    pub fn new(name: &'static str, mut operator: impl Operator, mut parts: Parts) -> Result<Self> {
        static NEXT_UID: AtomicU64 = AtomicU64::new(1);
        let build = || {
            if !operator.properties().passes_values {
                let values = parts.values.into_iter().map(Value::for_consumer);
                parts.values = values.collect::<Result<_>>()?;
            }
            operator.prepare(&parts)?;
            let step = Step {
                uid: NEXT_UID.fetch_add(1, Relaxed),
                memory: ForkSafe::new(StepMemory::new(name)),
                input_pace: Arc::default(),
                own_pace: Arc::default(),
                output_pace: Arc::default(),
                delivery_pace: Arc::default(),
                latest: ForkSafe::default(),
            };
            let written = Self::assemble(name, Arc::new(operator), parts, Arc::new(step), None);
            limits::STEPS.check(written.depth)?;
            crate::ranks::keep_in_step(&written)?;
            if written.properties.shards {
                Seeds::share_members(&written)?;
            }
            Ok(match written.operator.lower(&written)? {
                Some(lowered) => lowered.copy(lowered.inputs.clone(), Some(written)),
                None => written,
            })
        };
        build().map_err(|error: crate::Error| error.in_step(name))
    }

    fn assemble(
        name: &'static str,
        operator: Arc<dyn Operator>,
        parts: Parts,
        step: Arc<Step>,
        written: Option<Plan>,
    ) -> Self {
        let Parts { params, inputs, functions, values } = parts;
        let properties = operator.properties();
        let calls = || functions.iter().map(|function| function.concurrency());
        let serial = properties.serial
            || calls().any(|calls| calls == Concurrency::Serial)
            || inputs.iter().any(|input| input.serial);
        let mut kinds = vec![Kind { name, properties, has_functions: !functions.is_empty() }];
        for kind in inputs.iter().flat_map(|input| &input.as_written().kinds) {
            if !kinds.contains(kind) {
                kinds.push(*kind);
            }
        }
        Self(Arc::new(Node {
            depth: 1 + inputs.iter().map(|input| input.depth).max().unwrap_or(0),
            limits_parallelism: serial
                || calls().any(|calls| calls != Concurrency::Pure)
                || inputs.iter().any(|input| input.limits_parallelism),
            sequential: properties.sequential
                || (!properties.scatters && inputs.iter().any(|input| input.sequential)),
            cardinality: OnceLock::new(),
            indexed: OnceLock::new(),
            memo: OnceLock::new(),
            kinds,
            serial,
            name,
            params,
            inputs,
            functions,
            values,
            operator,
            properties,
            step,
            written,
        }))
    }

    /// What the step was built from, with other inputs.
    pub(crate) fn parts(&self, inputs: Vec<Plan>) -> Parts {
        Parts {
            params: self.params.clone(),
            inputs,
            functions: self.functions.clone(),
            values: self.values.clone(),
        }
    }

    fn copy(&self, inputs: Vec<Plan>, written: Option<Plan>) -> Self {
        let parts = self.parts(inputs);
        Self::assemble(self.name, self.operator.clone(), parts, self.step.clone(), written)
    }

    /// The same step, with its seed and epoch, on other inputs.
    pub fn with_inputs(&self, inputs: Vec<Plan>) -> Result<Self> {
        let moved = self.copy(inputs, None);
        Ok(moved.operator.lower(&moved)?.unwrap_or(moved))
    }

    /// The same step, with its seed and epoch, run by a variant of its operator. `variant` joins
    /// its parameters, which tells a cache that the elements are others.
    pub(crate) fn with_operator(&self, operator: Arc<dyn Operator>, variant: Json) -> Self {
        let mut parts = self.parts(self.inputs.clone());
        parts.params["variant"] = variant;
        Self::assemble(self.name, operator, parts, self.step.clone(), None)
    }

    /// The same step as one lane runs it, on that lane's inputs and with draws of its own.
    pub(crate) fn in_lane(&self, lane: usize, inputs: Vec<Plan>) -> Self {
        let mut parts = self.parts(inputs);
        parts.params["lane"] = lane.into();
        Self::assemble(self.name, self.operator.clone(), parts, self.step.clone(), None)
    }

    /// The number that [`Plan::in_lane`] gave the step.
    pub(crate) fn lane(&self) -> Option<u64> {
        self.params["lane"].as_u64()
    }

    pub fn as_written(&self) -> &Plan {
        self.written.as_ref().unwrap_or(self)
    }

    pub fn operator_as<O: Operator>(&self) -> Option<&O> {
        (&*self.operator as &dyn Any).downcast_ref()
    }

    pub fn is(&self, other: &Plan) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Every step as it was written, once each, inputs first.
    pub fn steps(&self) -> Vec<&Plan> {
        let (mut found, mut seen) = (Vec::new(), HashSet::new());
        let mut stack = vec![(self.as_written(), false)];
        while let Some((plan, inputs_done)) = stack.pop() {
            if inputs_done {
                found.push(plan);
            } else if seen.insert(plan.step.uid) {
                stack.push((plan, true));
                stack.extend(plan.inputs.iter().rev().map(|input| (input.as_written(), false)));
            }
        }
        found
    }

    /// This step, its first input, the first input of that, and so on.
    pub(crate) fn lineage(&self) -> impl Iterator<Item = &Plan> {
        std::iter::successors(Some(self), |plan| plan.inputs.first())
    }

    pub fn any_step(&self, test: impl Fn(Properties) -> bool) -> bool {
        self.kinds().any(|kind| test(kind.properties))
    }

    /// The kinds among [`Plan::steps`].
    pub fn kinds(&self) -> impl Iterator<Item = &Kind> {
        self.as_written().kinds.iter()
    }

    /// What the step's operator works out from these very inputs, made once. An operator keeps
    /// one type here, which must not hold the plan itself.
    pub(crate) fn memo<T: Any + Send + Sync>(
        &self,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<&T> {
        if self.memo.get().is_none() {
            _ = self.memo.set(Box::new(make()?));
        }
        let kept = self.memo.get().and_then(|memo| memo.downcast_ref());
        kept.ok_or_else(|| crate::Error::internal("a step has memos of two types"))
    }

    /// The length of the longest chain of steps that ends here.
    pub(crate) fn depth(&self) -> u64 {
        self.depth
    }

    /// This plan with `new` in place of `old`, a step of its lineage.
    pub(crate) fn replacing(&self, old: &Plan, new: Plan) -> Result<Self> {
        match self.is(old) {
            true => Ok(new),
            false => self.with_inputs(vec![self.inputs[0].replacing(old, new)?]),
        }
    }

    /// The options set anywhere in the pipeline. Later ones win.
    pub fn options(&self) -> Options {
        let set = self.steps().into_iter().filter_map(|step| step.operator_as::<Options>());
        set.fold(Options::default(), |inner, outer| outer.or(inner))
    }

    /// Whether it runs users' code that must see the elements in order.
    pub fn is_serial(&self) -> bool {
        self.serial
    }

    /// Whether it limits its own parallelism, so that a fetch must not be cut into pieces.
    pub fn limits_parallelism(&self) -> bool {
        self.limits_parallelism
    }

    /// Whether it would rather not be indexed unless that is needed.
    pub fn is_sequential(&self) -> bool {
        self.sequential
    }

    pub fn cardinality(&self) -> Result<Cardinality> {
        if let Some(known) = self.cardinality.get() {
            return Ok(*known);
        }
        let found = self.operator.cardinality(self).map_err(|error| error.in_step(self.name))?;
        Ok(if found == Cardinality::Unknown {
            found
        } else {
            *self.cardinality.get_or_init(|| found)
        })
    }

    pub fn is_indexed(&self) -> Result<bool> {
        if let Some(known) = self.indexed.get() {
            return Ok(*known);
        }
        let found = self.operator.is_indexed(self).map_err(|error| error.in_step(self.name))?;
        Ok(*self.indexed.get_or_init(|| found))
    }

    /// The length, if the plan is indexed and finite.
    pub fn indexed_len(&self) -> Result<Option<u64>> {
        Ok(if self.is_indexed()? { self.cardinality()?.known() } else { None })
    }

    pub fn spec(&self) -> Spec {
        self.operator.spec(self)
    }

    /// The elements of an indexed plan at `positions`, which must be in range.
    pub fn fetch(&self, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        if positions.is_empty() {
            return Ok(Chunk { ids: Vec::new(), column: Column::Rows(Vec::new()) });
        }
        let _span = activity::step(self);
        let fetched = self.operator.fetch(self, positions, pass);
        activity::count(positions.len());
        fetched.map_err(|error| error.in_step(self.name))
    }

    /// Starts a pass. The stream may be called again after its end.
    pub fn open(&self, pass: &Pass) -> Result<Box<dyn Stream>> {
        let opened = if !self.sequential && self.is_indexed()? {
            Positions::open(self, pass)
        } else {
            self.operator.stream(self, pass)
        };
        let opened = opened.map_err(|error| error.in_step(self.name))?;
        Ok(self.guard(super::numbering::watch(self, opened)))
    }

    /// Charges a stream's time and errors to this step, and lets go of it at its end.
    pub(crate) fn guard(&self, stream: Box<dyn Stream>) -> Box<dyn Stream> {
        let counts = self.sequential || self.indexed.get() != Some(&true);
        Box::new(Opened { plan: self.clone(), stream: Some(stream), counts })
    }

    /// The step's name with its functions', as in `map(load)`.
    pub fn label(&self) -> String {
        let names: Vec<_> = self.functions.iter().map(|function| function.name()).collect();
        if names.is_empty() {
            self.name.into()
        } else {
            format!("{}({})", self.name, names.join(", "))
        }
    }

    /// The functions' names and the parameters that are set, as in a call.
    pub fn arguments(&self) -> String {
        let set =
            self.params.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        let mut params: Vec<_> = set.map(|(name, value)| format!("{name}={value}")).collect();
        params.sort();
        self.functions
            .iter()
            .map(|function| function.name())
            .chain(params)
            .collect::<Vec<_>>()
            .join(", ")
    }
}

struct Opened {
    plan: Plan,
    stream: Option<Box<dyn Stream>>,
    /// False if its tasks fetch, which counts the elements itself.
    counts: bool,
}

impl Stream for Opened {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        let Some(stream) = &mut self.stream else { return Ok(None) };
        let _span = activity::step(&self.plan);
        let task = stream.next(want).map_err(|error| error.in_step(self.plan.name))?;
        match &task {
            Some(task) if self.counts => activity::count(task.rows()),
            Some(_) => {}
            None => self.stream = None,
        }
        Ok(task)
    }

    fn skip(&mut self, count: u64) -> Result<u64> {
        let Some(stream) = self.stream.as_mut().filter(|_| count > 0) else { return Ok(0) };
        let skipped = stream.skip(count).map_err(|error| error.in_step(self.plan.name))?;
        if skipped < count {
            self.stream = None;
        }
        Ok(skipped)
    }

    fn history(&mut self) -> History {
        self.stream.as_mut().map(|stream| stream.history()).unwrap_or_default()
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        let Some(stream) = self.stream.as_mut().filter(|_| wanted.next > 0) else {
            return Ok(Chunk::from_iter([]));
        };
        let _span = activity::step(&self.plan);
        stream.seek(bookmark, wanted).map_err(|error| error.in_step(self.plan.name))
    }
}

/// A dataset as an element, such as a window or what the function of `flat_map` returns.
#[derive(Clone)]
pub struct NestedDataset {
    pub plan: Plan,
    /// Whatever must stay alive while the plan runs.
    pub owner: Option<Arc<dyn Opaque>>,
}

impl Opaque for NestedDataset {
    fn type_name(&self) -> String {
        "Dataset".into()
    }

    fn held_bytes(&self) -> usize {
        size_of::<Node>() + self.plan.operator.held_bytes()
    }
}

impl From<Plan> for Value {
    fn from(plan: Plan) -> Self {
        Self::Opaque(Arc::new(NestedDataset { plan, owner: None }))
    }
}
