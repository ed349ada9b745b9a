//! Built-in functions of one element.

use std::cell::Cell;
use std::path::Path;
use std::sync::{Arc, Weak};

use crate::data::{clips, mapping, sounds};
use crate::plan::standalone_call;
use crate::random::{self, Rng, hash_bytes, mix};
use crate::runtime::activity;
use crate::{Column, Error, Parameters, Result, Spec, Value};

/// What one call of a function knows about its element. Random draws depend on nothing else.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// The seed of the step.
    pub seed: u64,
    /// A hash of the epoch and the element's id.
    pub element: u64,
    /// How many generators the call has taken.
    pub draws: u32,
    /// Whether speed may not be bought with accuracy.
    pub exact: bool,
}

thread_local! {
    static CURRENT: Cell<Option<Call>> = const { Cell::new(None) };
}

impl Call {
    /// Runs a user's function so that the kernels which it calls draw from this call.
    pub fn scope<T>(&mut self, function: impl FnOnce() -> T) -> T {
        struct Restore(Option<Call>);

        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }

        let _outer = Restore(CURRENT.replace(Some(*self)));
        let result = function();
        *self = CURRENT.get().unwrap_or(*self);
        result
    }

    /// Gives `work` the call in whose [scope](Call::scope) the thread is, or else a fresh one.
    pub fn with_current<T>(work: impl FnOnce(&mut Call) -> T) -> T {
        let Some(mut call) = CURRENT.get() else { return work(&mut standalone_call()) };
        let result = work(&mut call);
        CURRENT.set(Some(call));
        result
    }

    /// The generator for one use of the random function `name`. With a `seed` of its own, the
    /// function draws the same wherever it is used on this element.
    pub fn rng(&mut self, name: &str, seed: Option<u64>) -> Rng {
        self.draws += 1;
        let stream = match seed {
            Some(seed) => mix(seed, hash_bytes(name.as_bytes())),
            None => mix(self.seed, self.draws.into()),
        };
        random::rng(mix(stream, self.element))
    }
}

/// What a kernel does with the items of its arrays, which tells what work may be put off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ItemUse {
    /// Each item of the result follows from the inputs' items at its place.
    Maps,
    /// Like `Maps`, but the function may differ from one channel of an image to the next.
    MapsChannels,
    /// It only picks and moves items of the first input, whatever they are.
    Moves,
    /// Like `Moves`, and it fills the rest with the second input.
    Pads,
    /// It reads only the shape of the first input.
    Measures,
    Other,
}

/// Transforms the values of one element, and knows nothing of threads or order.
///
/// The implementing struct holds the parameters, and is built from JSON by the
/// [`Registry`](crate::Registry). An eager call and a compiled one run the same kernel.
pub trait Kernel: Send + Sync + 'static {
    /// Checks the parameters, and works out whatever follows from them alone.
    fn prepare(&mut self) -> Result<()> {
        Ok(())
    }

    fn call(&self, inputs: &[Value], call: &mut Call) -> Result<Value>;

    /// Does many elements at once, with exactly the results of `call`; there is one `Call` a row.
    ///
    /// Returning `None`, with `calls` untouched, has them done one by one. That is also how to
    /// have a bad row reported. A kernel that declines lists is offered them again as dense
    /// columns: their flat items, without `calls`, if it [maps](ItemUse::Maps), and else the rows of
    /// each length.
    fn call_columns(&self, _inputs: &[Column], _calls: &mut [Call]) -> Option<Column> {
        None
    }

    /// Whether inputs may be [`Value::Lazy`]. If not, they are computed first.
    fn accepts_lazy(&self) -> bool {
        false
    }

    fn item_use(&self) -> ItemUse {
        ItemUse::Other
    }

    /// Whether it only cuts, pads or joins runs of items, so that a sound keeps its sample rate.
    fn splices(&self) -> bool {
        false
    }

    /// Whether it neither draws nor reads, so that it may run once on each entry of a dictionary,
    /// even one that no row holds.
    fn maps_entries(&self) -> bool {
        self.item_use() == ItemUse::Maps
    }

    /// Whether lists and the like are made [arrays](Value::into_arrays) before it sees them.
    fn takes_arrays(&self) -> bool {
        true
    }

    /// What to call it in plans and errors, if not by its registered name.
    fn label(&self) -> Option<&'static str> {
        None
    }

    /// The file that `prepare` loaded, if any.
    fn file(&self) -> Option<&Path> {
        None
    }

    /// What is sure of the result. Types and ranks may be left out, as a sample supplies them.
    fn spec(&self, _inputs: &[Spec]) -> Spec {
        Spec::Unknown
    }
}

/// Tells one bound kernel from all others, without keeping it alive.
#[derive(Clone)]
struct Identity(Weak<dyn Kernel>);

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

/// Input number `index` of a kernel.
pub fn input<T>(inputs: &[T], index: usize) -> Result<&T> {
    inputs.get(index).ok_or_else(|| Error::plan(format!("argument {} is missing", index + 1)))
}

/// A kernel with its parameters, under its registered name.
#[derive(Clone)]
pub struct BoundKernel {
    pub name: &'static str,
    kernel: Arc<dyn Kernel>,
}

impl BoundKernel {
    pub fn new(name: &'static str, mut kernel: impl Kernel) -> Result<Self> {
        let name = kernel.label().unwrap_or(name);
        kernel.prepare().map_err(|error| error.in_step(name))?;
        Ok(Self { name, kernel: Arc::new(kernel) })
    }

    /// A kernel under the name that it was declared with.
    pub fn of<K: Kernel + Parameters>(kernel: K) -> Result<Self> {
        Self::new(K::NAME, kernel)
    }

    /// The result may be lazy.
    pub fn call(&self, inputs: &[Value], call: &mut Call) -> Result<Value> {
        self.note_file();
        let result = if self.kernel.accepts_lazy() || !inputs.iter().any(Value::has_lazy) {
            self.kernel.call(inputs, call)
        } else {
            let inputs: Vec<_> = inputs.iter().cloned().map(Value::force).collect::<Result<_>>()?;
            self.kernel.call(&inputs, call)
        };
        let marked = |result| {
            sounds::derived(inputs, clips::derived(inputs, result), || self.kernel.splices())
        };
        result.map(marked).map_err(|error| {
            let file = inputs.iter().find_map(|input| match input {
                Value::Bytes(blob) => blob.file.as_ref(),
                _ => None,
            });
            file.into_iter().fold(error.in_step(self.name), Error::in_file)
        })
    }

    /// Calls the kernel on every row of `inputs`, which hold no failures. Rows of the result may fail.
    pub fn call_columns(&self, inputs: &[Column], calls: &mut [Call]) -> Column {
        if let Some(column) = self.call_together(inputs, calls) {
            return column;
        }
        let _span = activity::span(self.name);
        // Where all rows go through one function of each item, their lazy arrays share the outcome.
        let varying = inputs.iter().filter(|column| !matches!(column, Column::Same(..)));
        let mapped = match (self.item_use(), &varying.collect::<Vec<_>>()[..]) {
            (ItemUse::Maps | ItemUse::MapsChannels, [Column::Rows(rows)]) => &rows[..],
            _ => &[],
        };
        let (mut row_inputs, mut model) = (Vec::with_capacity(inputs.len()), None);
        let rows = calls.iter_mut().enumerate().map(|(row, call)| {
            if let (Some(Value::Lazy(lazy)), Some((Value::Lazy(before), Value::Lazy(after)))) =
                (mapped.get(row), &model)
                && let Some(result) = lazy.map_items_like(&**before, &**after)
            {
                return result;
            }
            row_inputs.clear();
            row_inputs.extend(inputs.iter().map(|column| column.get(row)));
            let result = Value::from(self.call(&row_inputs, call));
            if let Some(before @ Value::Lazy(_)) = mapped.get(row) {
                model = Some((before.clone(), result.clone()));
            }
            result
        });
        Column::from_rows(rows.collect())
    }

    /// See [`Kernel::call_columns`].
    pub(crate) fn call_together(&self, inputs: &[Column], calls: &mut [Call]) -> Option<Column> {
        let needs_computing = !self.kernel.accepts_lazy() && inputs.iter().any(Column::has_lazy);
        if needs_computing || inputs.iter().any(|input| input.has_clip() || input.has_sound()) {
            return None;
        }
        let _span = activity::span(self.name);
        self.note_file();
        self.call_shaped(inputs, calls)
    }

    fn call_shaped(&self, inputs: &[Column], calls: &mut [Call]) -> Option<Column> {
        if !inputs.iter().any(|input| matches!(input, Column::List(_) | Column::Dictionary(_))) {
            return self.kernel.call_columns(inputs, calls);
        }
        if self.kernel.maps_entries() {
            let unused = Call { seed: 0, element: 0, draws: 0, exact: false };
            let work = |entries: &[Column]| {
                self.call_columns(entries, &mut vec![unused; entries[0].len()])
            };
            let found = mapping::on_entries(inputs, &Identity(Arc::downgrade(&self.kernel)), work);
            if found.is_some() {
                return found;
            }
        }
        let inputs: Vec<_> = inputs.iter().map(mapping::plain).collect::<Option<_>>()?;
        let on_dense =
            |inputs: &[Column], calls: &mut [Call]| self.kernel.call_columns(inputs, calls);
        on_dense(&inputs, calls)
            .or_else(|| {
                (self.item_use() == ItemUse::Maps).then_some(())?;
                mapping::on_items(&inputs, |items| self.call_shaped(items, &mut []))
            })
            .or_else(|| mapping::by_length(&inputs, calls, on_dense))
    }

    /// Has any cache that is filling depend on the kernel's file, however long ago that was loaded.
    fn note_file(&self) {
        let path = self.kernel.file().and_then(Path::to_str);
        path.into_iter().for_each(crate::cache::note_file);
    }

    pub(crate) fn takes_arrays(&self) -> bool {
        self.kernel.takes_arrays()
    }

    pub(crate) fn item_use(&self) -> ItemUse {
        self.kernel.item_use()
    }

    pub fn spec(&self, inputs: &[Spec]) -> Spec {
        self.kernel.spec(inputs)
    }
}
