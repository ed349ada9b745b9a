//! Calling a dataset with the random generators seeded for each sample.

use headrace_engine::Call;
use headrace_engine::random::mix;
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyList;

/// Writable memory within a generator.
struct Region(PyBuffer<u8>);

impl Region {
    fn new(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        let buffer = PyBuffer::<u8>::get(object)?;
        if buffer.readonly() || !buffer.is_c_contiguous() {
            return Err(PyValueError::new_err("a generator's state must be writable bytes"));
        }
        Ok(Self(buffer))
    }

    fn write(&self, _: Python<'_>, fill: impl FnOnce(&mut [u8])) {
        // SAFETY: the buffer is writable and contiguous, and the GIL keeps all others from it.
        fill(unsafe { std::slice::from_raw_parts_mut(self.0.buf_ptr().cast(), self.0.len_bytes()) })
    }
}

/// Wyrand's sequence. A Mersenne Twister's own seeding is a serial chain, 30 times as slow.
fn fill_from(mut seed: u64, bytes: &mut [u8]) {
    for word in bytes.as_chunks_mut::<8>().0 {
        seed = seed.wrapping_add(0xa076_1d64_78bd_642f);
        let product = u128::from(seed) * u128::from(seed ^ 0xe703_7ed1_a0b4_28db);
        *word = ((product >> 64) as u64 ^ product as u64).to_le_bytes();
    }
}

struct Generator {
    /// Tells this generator's seeds from the others'.
    stream: u64,
    /// To fill with random words.
    words: Option<Region>,
    /// To clear: the place in the words, and a normal draw that was kept for later.
    cleared: Vec<Region>,
    /// Called last. If there are no words, it is given the seed.
    finish: Option<Py<PyAny>>,
}

type Description<'py> = (u64, Option<Bound<'py, PyAny>>, Vec<Bound<'py, PyAny>>, Option<Py<PyAny>>);

/// Seeds `hr.random` and a list of other generators. Saved states rely on its seeds never changing.
#[pyclass(frozen, module = "headrace._native")]
struct Seeder(Vec<Generator>);

#[pymethods]
impl Seeder {
    #[new]
    fn new(generators: Vec<Description<'_>>) -> PyResult<Self> {
        let read = |(stream, words, cleared, finish): Description<'_>| {
            let words = words.as_ref().map(Region::new).transpose()?;
            let cleared = cleared.iter().map(Region::new).collect::<PyResult<_>>()?;
            Ok(Generator { stream, words, cleared, finish })
        };
        generators.into_iter().map(read).collect::<PyResult<_>>().map(Self)
    }

    fn seed(&self, py: Python<'_>, key: u64) -> PyResult<()> {
        for Generator { stream, words, cleared, finish } in &self.0 {
            let seed = mix(key, *stream);
            words.iter().for_each(|words| words.write(py, |bytes| fill_from(seed, bytes)));
            cleared.iter().for_each(|region| region.write(py, |bytes| bytes.fill(0)));
            match (finish, words) {
                (Some(finish), Some(_)) => drop(finish.call0(py)?),
                (Some(finish), None) => drop(finish.call1(py, (seed,))?),
                (None, _) => {}
            }
        }
        Ok(())
    }

    /// `function(argument)`, with draws that follow from `key`.
    fn call<'py>(
        &self,
        function: &Bound<'py, PyAny>,
        argument: &Bound<'py, PyAny>,
        key: u64,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.seeded(function.py(), key, || function.call1((argument,)))
    }

    /// `[dataset[i] for i in indices]`, for the samples from `position` on in the pass of `key`.
    fn samples<'py>(
        &self,
        dataset: &Bound<'py, PyAny>,
        indices: &Bound<'py, PyAny>,
        key: u64,
        position: u64,
    ) -> PyResult<Bound<'py, PyList>> {
        let (py, samples) = (dataset.py(), PyList::empty(dataset.py()));
        for (index, position) in indices.try_iter()?.zip(position..) {
            let index = index?;
            let key = key_of(key, position, &index);
            samples.append(self.seeded(py, key, || dataset.get_item(&index))?)?;
        }
        Ok(samples)
    }
}

impl Seeder {
    fn seeded<T>(
        &self,
        py: Python<'_>,
        key: u64,
        work: impl FnOnce() -> PyResult<T>,
    ) -> PyResult<T> {
        self.seed(py, key)?;
        Call { seed: 0, element: key, draws: 0, exact: false }.scope(work)
    }
}

/// The key of one sample. The index counts too, or ranks with one seed would all draw the same.
#[pyfunction]
fn key_of(key: u64, position: u64, index: &Bound<'_, PyAny>) -> u64 {
    mix(mix(key, position), index.extract::<i64>().unwrap_or(0) as u64)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Seeder>()?;
    module.add_function(wrap_pyfunction!(key_of, module)?)
}
