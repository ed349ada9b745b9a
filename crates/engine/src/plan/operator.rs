//! The contract of a source or a transformation.

use std::any::Any;
use std::sync::Arc;

use crate::ranks::Portion;
use crate::runtime::Positions;
use crate::{Chunk, Error, Function, Json, Pass, Plan, Result, Spec, Stream, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cardinality {
    Known(u64),
    Infinite,
    Unknown,
}

impl Cardinality {
    pub fn known(self) -> Option<u64> {
        if let Self::Known(len) = self { Some(len) } else { None }
    }

    /// Changes a known length.
    pub fn map(self, change: impl FnOnce(u64) -> u64) -> Self {
        self.known().map_or(self, |len| Self::Known(change(len)))
    }
}

/// What a step is built from.
#[derive(Clone, Default)]
pub struct Parts {
    /// A JSON object, from which the operator's struct is read.
    pub params: Json,
    pub inputs: Vec<Plan>,
    pub functions: Vec<Arc<dyn Function>>,
    /// Data that does not suit JSON, such as arrays.
    pub values: Vec<Value>,
}

impl Parts {
    /// Checks that there are this many inputs and functions.
    pub fn expect(&self, inputs: usize, functions: usize) -> Result<()> {
        if (self.inputs.len(), self.functions.len()) == (inputs, functions) {
            return Ok(());
        }
        Err(Error::plan(format!("needs {inputs} input dataset(s) and {functions} function(s)")))
    }
}

/// Facts about an operator. Rules ask for these, never for names.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Properties {
    /// Treats each element alone, whatever its position, and keeps their order.
    pub row_wise: bool,
    /// May leave elements out, by their contents.
    pub drops: bool,
    /// Leaves out the elements that failed, which may be others in another run.
    pub forgives: bool,
    /// Gives each element with its position.
    pub numbers: bool,
    /// May give an element of its input several times in one round, and another not at all.
    pub copies: bool,
    /// Its elements share elements of its input, as windows can.
    pub overlaps: bool,
    /// Its order or membership is drawn afresh in each epoch.
    pub random: bool,
    /// Gives the elements of its one input, each once, in another order.
    pub permutes: bool,
    /// Goes through its input more than once.
    pub repeats: bool,
    /// Gives what each element of its one input stands for, such as the records of a file, and
    /// reads that input anew in each pass.
    pub opens: bool,
    /// Stacks consecutive elements of its input.
    pub batches: bool,
    /// Gives batches, of elements that it chooses itself.
    pub groups: bool,
    /// Gives the rows of its input's elements.
    pub unbatches: bool,
    /// Means the same when each rank runs it on its own part of the inputs.
    pub divisible: bool,
    /// May stop before its input ends.
    pub truncates: bool,
    /// Keeps a part of its input by position, as in holding data out.
    pub cuts: bool,
    /// Gives each rank its share, so everything beneath must agree between ranks.
    pub shards: bool,
    /// Keeps some elements by their positions alone, and unchanged.
    pub strides: bool,
    /// Changes how the pipeline runs, never what it gives.
    pub transparent: bool,
    /// A source that is quicker read in order than fetched by position.
    pub sequential: bool,
    /// Fetches its input by position, whatever the input prefers.
    pub scatters: bool,
    /// Its [`Operator::stream_mixed`] is a full permutation, which needs no buffer after it.
    pub mixes_fully: bool,
    /// Runs users' code that must see the elements one at a time and in order.
    pub serial: bool,
    /// Hands its values to its function, so they keep their types where others become arrays.
    pub passes_values: bool,
}

/// One step of a pipeline.
///
/// The implementing struct holds the parameters, and is built from JSON by the
/// [`Registry`](crate::Registry). It is shared by every pass and keeps nothing of any. Methods
/// get the `plan` that it heads, because rewrites may give it other inputs than it was built with.
///
/// A bad element becomes a [`Value::Failed`] row, after which the pass can go on. An `Err` ends
/// the pass for good.
pub trait Operator: Any + Send + Sync {
    /// Checks the parts, and works out whatever follows from them alone. Reads no data.
    fn prepare(&mut self, parts: &Parts) -> Result<()>;

    fn properties(&self) -> Properties {
        Properties::default()
    }

    /// The seed that the user gave the step, if any. Draw from [`Pass::key`].
    fn seed(&self) -> Option<u64> {
        None
    }

    /// May build an index. It is never unknown for an indexed plan.
    fn cardinality(&self, plan: &Plan) -> Result<Cardinality>;

    /// Whether [`Operator::fetch`] works.
    fn is_indexed(&self, _plan: &Plan) -> Result<bool> {
        Ok(false)
    }

    /// The elements at `positions`, which are in range, not empty, and in any order.
    fn fetch(&self, _plan: &Plan, _positions: &[u64], _pass: &Pass) -> Result<Chunk> {
        Err(Error::internal("a stream was fetched by position"))
    }

    /// The elements in order: the same values and ids as `fetch` gives, where both work.
    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        Positions::open(plan, pass)
    }

    /// A source's elements in a rough order drawn from `key` that costs no memory, such as several
    /// files at once in a shuffled order. `shuffle` puts its buffer after it.
    fn stream_mixed(
        &self,
        _plan: &Plan,
        _key: u64,
        _pass: &Pass,
    ) -> Result<Option<Box<dyn Stream>>> {
        Ok(None)
    }

    /// How many files a source reads, if they are the same in every pass and
    /// [`Operator::with_files`] works.
    fn file_count(&self) -> Option<usize> {
        None
    }

    /// The same source over the files with these numbers, in this order. Records keep their ids,
    /// and the part is a stream if the whole is.
    fn with_files(&self, _numbers: &[usize]) -> Result<Arc<dyn Operator>> {
        Err(Error::internal("a source without files was divided"))
    }

    /// A source that has a [file count](Operator::file_count), over one portion of its records.
    /// The portions are about equal and disjoint, and otherwise like [`Operator::with_files`].
    fn with_portion(&self, _portion: Portion) -> Result<Arc<dyn Operator>> {
        Err(Error::internal("a source without files was divided"))
    }

    /// The rows of one batch, lazily padded so that any of them make a part of that batch. `None`
    /// if the step does not pad.
    fn padded_rows(&self, _plan: &Plan, _rows: &Chunk) -> Result<Option<Chunk>> {
        Ok(None)
    }

    /// Called on a step that [shards](Properties::shards) as pass `number` begins.
    fn begin_pass(&self, _plan: &Plan, _number: u64) -> Result<()> {
        Ok(())
    }

    /// What is sure of every element.
    fn spec(&self, plan: &Plan) -> Spec {
        plan.inputs.first().map_or(Spec::Unknown, Plan::spec)
    }

    /// The plan that gives this step its meaning, if that is not the step as written. Its inputs
    /// are lowered already. `shuffle` after `filter`, for one, permutes the positions beneath.
    fn lower(&self, _plan: &Plan) -> Result<Option<Plan>> {
        Ok(None)
    }

    /// What a saved state must agree on: by default the parameters and the functions' names. A
    /// source adds what identifies its data, such as a hash of its listing and file sizes.
    fn identity(&self, plan: &Plan) -> Result<String> {
        Ok(plan.arguments())
    }

    /// The identity that a state of format 1 may hold for a source instead.
    fn version_1_identity(&self, plan: &Plan) -> Result<String> {
        self.identity(plan)
    }

    /// What a saved state keeps of data that only users' code can see, to know it again. Null if
    /// there is nothing.
    fn witness(&self, _plan: &Plan) -> Result<Json> {
        Ok(Json::Null)
    }

    /// Checks the data against a saved witness: at once, or else as the next pass reads it.
    fn expect_witness(&self, _plan: &Plan, _saved: &Json) -> Result<()> {
        Ok(())
    }

    /// Text that changes whenever the step's output might, given the same input, for keying a file
    /// cache. Its functions' keys are added to it. An error asks the user for a key.
    fn content_key(&self, plan: &Plan) -> Result<String> {
        if plan.inputs.is_empty() {
            return Err(Error::plan(format!("cannot tell when the data of {} changes", plan.name)));
        }
        Ok(format!("{} {}", plan.params, super::key_values(&plan.values)?))
    }

    /// The users' code that a source runs, for what a cache must know of it.
    fn code(&self) -> Option<&dyn Function> {
        None
    }

    /// A source of randomness that the step's code can reach, and that no seed of ours controls.
    fn outside_randomness(&self, plan: &Plan) -> Option<String> {
        plan.functions.iter().find_map(|function| function.outside_randomness())
    }

    /// The memory that a source holds, which counts when it is itself an element.
    fn held_bytes(&self) -> usize {
        0
    }

    /// Lines for `explain`.
    fn explain(&self, _plan: &Plan) -> Vec<String> {
        Vec::new()
    }
}
