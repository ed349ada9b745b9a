//! `group_by_aspect_ratio`: the same elements, in an order in which each batch's images are alike.

use std::collections::{HashMap, VecDeque};
use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use headrace_engine::random::hash_bytes;
use headrace_engine::runtime::{ReadAhead, pool, replay};
use headrace_engine::sync::ForkSafe;
use headrace_engine::{
    Cardinality, Chunk, Error, Operator, Parts, Pass, Plan, Properties, Result, Spec, Stream, Task,
    Value,
};
use headrace_formats::listing::{ClassFolders, ListFiles};
use headrace_formats::storage::File;
use headrace_image::size_in_header;
use serde::Deserialize;

/// How much of a file is read for its size, one try after another.
const HEADS: [u64; 3] = [4 << 10, 128 << 10, u64::MAX];
/// The threads of a pass work on a few windows at once.
const WINDOWS_KEPT: usize = 8;

/// Height and width.
type Size = (usize, usize);
type Order = Arc<OnceLock<Result<Vec<usize>>>>;

/// Sorts each window of `window` batches by aspect ratio, and cuts it into batches.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GroupByAspectRatio {
    batch_size: NonZeroUsize,
    window: NonZeroUsize,
    /// By the hash of a path, so that a header is read in the first epoch only.
    #[serde(skip)]
    ratios: ForkSafe<HashMap<u64, f32>>,
    /// By the input, and by the run, the epoch, the seed and the number of a window.
    #[serde(skip)]
    orders: ForkSafe<VecDeque<(Plan, [u64; 4], Order)>>,
}

fn ratio((height, width): Size) -> f32 {
    width as f32 / height as f32
}

/// Whether each element states its image's size or is its path, so that nothing need be loaded.
fn names_sizes(plan: &Plan) -> bool {
    let is_listing = |step: &Plan| {
        step.operator_as::<ClassFolders>().is_some() || step.operator_as::<ListFiles>().is_some()
    };
    let states_sizes = matches!(plan.spec(), Spec::Nest(layout, _)
        if layout.position("height").and(layout.position("width")).is_some());
    let steps = plan.steps();
    let is_plain = |step: &&Plan| step.functions.is_empty() && !step.properties.batches;
    steps.iter().all(is_plain)
        && (states_sizes || steps.iter().all(|step| !step.inputs.is_empty() || is_listing(step)))
}

fn stated_size(element: &Value) -> Option<Size> {
    let side = |key| element.get(key).ok()?.to_i64().ok()?.try_into().ok();
    side("height").zip(side("width"))
}

/// The first thing that `find` finds in a leaf.
fn first<'a, T>(element: &'a Value, find: impl Fn(&'a Value) -> Option<T>) -> Option<T> {
    let mut found = None;
    element.for_each_leaf(&mut |leaf| found = found.take().or_else(|| find(leaf)));
    found
}

/// The size of the first image in a loaded element: one with channels, or else a grey one.
fn loaded_size(element: &Value) -> Option<Size> {
    let image = |leaf: &Value| match (leaf, leaf.shape()) {
        (Value::Bytes(blob), _) => size_in_header(&blob.data),
        (_, &[1 | 3 | 4, height, width @ (5..)] | &[height, width, _]) => Some((height, width)),
        _ => None,
    };
    let grey = |leaf: &Value| <[usize; 2]>::try_from(leaf.shape()).ok().map(Size::from);
    first(element, image).or_else(|| first(element, grey))
}

/// `None` if the file is no image, which is reported by the step that decodes it.
fn size_of_file(path: &str) -> Result<Option<Size>> {
    let read = || {
        let file = File::stat(path)?;
        for len in HEADS {
            let size = size_in_header(&file.read_range(0..len.min(file.size()))?);
            if size.is_some() || len >= file.size() {
                return Ok(size);
            }
        }
        Ok(None)
    };
    read().or_else(|error: Error| if error.is_of_element() { Ok(None) } else { Err(error) })
}

/// The rows of a window in their new order. Those that fill no batch stay last, and the batches
/// follow the order of their earliest rows, so that a shuffled input gives shuffled batches.
fn arrange(ratios: &[f32], batch_size: usize) -> Vec<usize> {
    let grouped = ratios.len() - ratios.len() % batch_size;
    let mut rows = Vec::from_iter(0..grouped);
    rows.sort_by(|&a, &b| ratios[a].total_cmp(&ratios[b]));
    let mut batches = Vec::from_iter(rows.chunks_mut(batch_size));
    batches.iter_mut().for_each(|batch| batch.sort_unstable());
    batches.sort_by_key(|batch| batch[0]);
    batches.into_iter().flatten().map(|row| *row).chain(grouped..ratios.len()).collect()
}

impl GroupByAspectRatio {
    fn rows_in_window(&self) -> usize {
        self.batch_size.get().saturating_mul(self.window.get())
    }

    fn ratio_of(&self, element: &Value) -> Result<f32> {
        if let Some(size) = stated_size(element) {
            return Ok(ratio(size));
        }
        let Some(path) = first(element, |leaf| leaf.as_str().ok()) else { return Ok(1.0) };
        let key = hash_bytes(path.as_bytes());
        if let Some(&known) = self.ratios.lock().get(&key) {
            return Ok(known);
        }
        let found = size_of_file(path)?.map_or(1.0, ratio);
        self.ratios.lock().insert(key, found);
        Ok(found)
    }

    fn work_out(&self, input: &Plan, window: u64, pass: &Pass) -> Result<Vec<usize>> {
        let (size, len) = (self.rows_in_window() as u64, input.cardinality()?.known());
        let end = (window * size).saturating_add(size).min(len.unwrap_or(u64::MAX));
        let rows = (end - window * size) as usize;
        pass.check_fits(rows.saturating_mul(size_of::<Value>()), "a window")?;
        let elements = input.fetch(&Vec::from_iter(window * size..end), pass)?.column.into_rows();
        let ratios = pool::map(elements.chunks(8).collect(), |elements: &[Value]| {
            elements.iter().map(|element| self.ratio_of(element)).collect::<Result<Vec<_>>>()
        });
        let ratios = ratios.into_iter().collect::<Result<Vec<_>>>()?.concat();
        Ok(arrange(&ratios, self.batch_size.get()))
    }

    /// The place for a window's order, which the threads that fetch from it share.
    fn order_of(&self, plan: &Plan, window: u64, pass: &Pass) -> Order {
        let (input, key) = (&plan.inputs[0], [pass.run.uid, pass.epoch, pass.seed(plan), window]);
        let mut orders = self.orders.lock();
        if let Some((.., order)) = orders.iter().find(|kept| kept.1 == key && kept.0.is(input)) {
            return order.clone();
        }
        let order = Order::default();
        orders.push_front((input.clone(), key, order.clone()));
        let oldest = (orders.len() > WINDOWS_KEPT).then(|| orders.pop_back());
        // A plan may be freed with it, which must not happen under the lock.
        drop(orders);
        drop(oldest);
        order
    }
}

impl Operator for GroupByAspectRatio {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(1, 0)
    }

    fn properties(&self) -> Properties {
        Properties { divisible: true, ..Properties::default() }
    }

    /// Sinks beneath `map` if the sizes are known there, so that no image is loaded for its size.
    fn lower(&self, plan: &Plan) -> Result<Option<Plan>> {
        let is_map = |step: &Plan| step.properties.row_wise && !step.properties.drops;
        let (input, mut beneath) = (&plan.inputs[0], &plan.inputs[0]);
        while is_map(beneath) {
            beneath = &beneath.inputs[0];
        }
        if !is_map(input) || !names_sizes(beneath) || !beneath.is_indexed()? {
            return Ok(None);
        }
        input.with_inputs(vec![plan.with_inputs(input.inputs.clone())?]).map(Some)
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        plan.inputs[0].cardinality()
    }

    fn is_indexed(&self, plan: &Plan) -> Result<bool> {
        Ok(names_sizes(&plan.inputs[0]) && plan.inputs[0].is_indexed()?)
    }

    fn fetch(&self, plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        let (input, size) = (&plan.inputs[0], self.rows_in_window() as u64);
        let mut moved = Vec::with_capacity(positions.len());
        for run in positions.chunk_by(|a, b| a / size == b / size) {
            let window = run[0] / size;
            let order = self.order_of(plan, window, pass);
            let work_out = || order.get_or_init(|| self.work_out(input, window, pass));
            let order = order.get().unwrap_or_else(|| pool::waiting(work_out));
            let order = order.as_ref().map_err(Error::clone)?;
            moved.extend(run.iter().map(|at| window * size + order[(at % size) as usize] as u64));
        }
        input.fetch(&moved, pass)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        if plan.is_indexed()? {
            return headrace_engine::runtime::Positions::open(plan, pass);
        }
        Ok(Box::new(Grouped {
            input: ReadAhead::new(plan.inputs[0].open(pass)?, plan.step.input_pace.clone(), pass),
            batch_size: self.batch_size.get(),
            rows_in_window: self.rows_in_window(),
            held: VecDeque::new(),
            stopped: None,
            pass: pass.clone(),
        }))
    }

    fn explain(&self, plan: &Plan) -> Vec<String> {
        let how = match plan.is_indexed() {
            Ok(true) => "moves positions, by the sizes that the source or the files' headers state",
            _ => "the source states no sizes, so a window of loaded elements is held and sorted",
        };
        vec![how.into()]
    }
}

struct Grouped {
    input: ReadAhead,
    batch_size: usize,
    rows_in_window: usize,
    /// The rest of the window, one element each.
    held: VecDeque<Chunk>,
    /// How the input ended. An error is raised once the elements before it are out.
    stopped: Option<Result<()>>,
    pass: Pass,
}

impl Grouped {
    fn fill(&mut self) -> Result<()> {
        let (mut rows, mut ratios, mut bytes) = (Vec::new(), Vec::new(), 0);
        while self.stopped.is_none() && rows.len() < self.rows_in_window {
            let chunk = match self.input.chunk(self.rows_in_window - rows.len()) {
                Ok(Some(chunk)) => chunk,
                end => {
                    self.stopped = Some(end.map(drop));
                    break;
                }
            };
            bytes += chunk.held_bytes();
            self.pass.check_fits(bytes, "a window")?;
            for row in 0..chunk.len() {
                let element = chunk.column.get(row);
                let size = stated_size(&element).or_else(|| loaded_size(&element));
                if size.is_none() && element.failure().is_none() {
                    let found = Spec::of(&element);
                    return Err(Error::plan(format!("there is no image in {found}"))
                        .remedy("Decode the images first, or give a dict with height and width"));
                }
                ratios.push(size.map_or(1.0, ratio));
                rows.push(chunk.slice(row..row + 1));
            }
        }
        self.held =
            arrange(&ratios, self.batch_size).iter().map(|&row| rows[row].clone()).collect();
        Ok(())
    }
}

impl Stream for Grouped {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        if self.held.is_empty() {
            self.fill()?;
        }
        if self.held.is_empty() {
            return self.stopped.clone().unwrap_or(Ok(())).map(|()| None);
        }
        let rows = self.held.drain(..want.min(self.held.len()));
        Chunk::concat(rows.collect()).map(|chunk| Some(Task::Ready(chunk)))
    }

    /// Whole windows are passed over unread.
    fn skip(&mut self, count: u64) -> Result<u64> {
        let held = replay(self, count.min(self.held.len() as u64))?;
        let whole = (count - held) / self.rows_in_window as u64 * self.rows_in_window as u64;
        let skipped = held + if self.stopped.is_none() { self.input.skip(whole)? } else { 0 };
        Ok(skipped + replay(self, count - skipped)?)
    }
}
