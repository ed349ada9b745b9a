//! Lazy images for `headrace._fusion`, whose stand-ins for other libraries' images hold them.
//!
//! These calls keep the GIL: each is short, and they are made in worker processes.

use std::sync::Arc;

use headrace_engine::{Blob, Table, Tensor};
use headrace_image::matching::{Interpolation, Kernel, Picture, Precision};
use numpy::{PyReadwriteArray1, PyUntypedArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::arrays;
use crate::errors::Raise;

type Size = (usize, usize);

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyPicture>()?;
    module.add_class::<PyTable>()
}

fn copy_of(array: &Bound<'_, PyUntypedArray>) -> PyResult<Tensor> {
    arrays::from_array(array, true)?.ok_or_else(|| PyValueError::new_err("not a contiguous array"))
}

/// What each of a byte's 256 levels becomes, for each channel.
#[pyclass(frozen, name = "Table", module = "headrace._native")]
struct PyTable(Arc<Table>);

#[pymethods]
impl PyTable {
    #[new]
    fn new(items: &Bound<'_, PyUntypedArray>) -> PyResult<Self> {
        Ok(Self(Arc::new(Table::new(copy_of(items)?))))
    }
}

/// Its pixels never change. Steps that come before a second reading of it keep them in memory.
#[pyclass(name = "Picture", module = "headrace._native")]
struct PyPicture(Picture);

impl PyPicture {
    fn kept(&mut self) -> PyResult<&Picture> {
        self.0 = self.0.computed().raise()?;
        Ok(&self.0)
    }
}

#[pymethods]
impl PyPicture {
    #[new]
    fn new(pixels: &Bound<'_, PyUntypedArray>) -> PyResult<Self> {
        Picture::new(copy_of(pixels)?).map(Self).raise()
    }

    #[staticmethod]
    fn open(file: PyBackedBytes) -> Option<(Self, bool)> {
        let blob = Blob { data: bytes::Bytes::from_owner(file), file: None };
        Picture::open(blob).map(|(picture, upright)| (Self(picture), upright))
    }

    /// Lets workers that are forked from now on share what they learn of JPEGs.
    #[staticmethod]
    fn share_seek_points() {
        headrace_image::share_seek_points();
    }

    #[getter]
    fn shape(&self) -> (usize, usize, usize) {
        (self.0.size().0, self.0.size().1, self.0.channels())
    }

    /// Computes the pixels now, if waiting would hold over `spare` bytes more than they take.
    #[pyo3(signature = (spare=None))]
    fn keep(&mut self, spare: Option<usize>) -> PyResult<()> {
        let (height, width, channels) = self.shape();
        let own = height * width * channels;
        if spare.is_none_or(|spare| self.0.held_bytes() > own.saturating_add(spare)) {
            self.kept()?;
        }
        Ok(())
    }

    #[pyo3(signature = (table=None, channels_first=false))]
    fn array<'py>(
        &self,
        py: Python<'py>,
        table: Option<&PyTable>,
        channels_first: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let array = self.0.finish(table.map(|table| table.0.clone()), channels_first).raise()?;
        arrays::to_python(py, array.compute().raise()?)
    }

    fn write(
        &self,
        mut out: PyReadwriteArray1<'_, u8>,
        table: Option<&PyTable>,
        channels_first: bool,
    ) -> PyResult<()> {
        let array = self.0.finish(table.map(|table| table.0.clone()), channels_first).raise()?;
        let (out, dtype) = (out.as_slice_mut()?, array.dtype());
        let size = Tensor::size_for(dtype, array.shape()).raise()?;
        if out.len() != size || !out.as_ptr().addr().is_multiple_of(dtype.size()) {
            return Err(PyValueError::new_err(format!("the image needs {size} aligned bytes")));
        }
        array.write(out).raise()
    }

    fn crop(&self, corner: (isize, isize), size: Size, fill: &[u8]) -> PyResult<Self> {
        self.0.crop(corner, size, fill).map(Self).raise()
    }

    fn orient(&self, transposed: bool, up_down: bool, left_right: bool) -> Self {
        Self(self.0.orient(transposed, up_down, left_right))
    }

    fn pick(&self, channels: Vec<usize>) -> PyResult<Self> {
        self.0.pick(&channels).map(Self).raise()
    }

    fn look_up(&self, levels: &[u8]) -> PyResult<Self> {
        self.0.look_up(levels).map(Self).raise()
    }

    #[pyo3(signature = (size, kernel, short_weights=false, down_first=false))]
    fn resize(
        &self,
        size: Size,
        kernel: &str,
        short_weights: bool,
        down_first: bool,
    ) -> PyResult<Self> {
        let kernel = match kernel {
            "nearest" => Kernel::Nearest,
            "box" => Kernel::Box,
            "bilinear" => Kernel::Bilinear,
            "bicubic" => Kernel::Bicubic,
            "lanczos" => Kernel::Lanczos,
            _ => return Err(PyValueError::new_err(format!("no filter is named {kernel}"))),
        };
        let precision = if short_weights { Precision::Short } else { Precision::Fixed };
        self.0.resize(size, kernel, precision, down_first).map(Self).raise()
    }

    fn warp(&self, size: Size, map: Vec<f64>, interpolation: &str, fill: &[u8]) -> PyResult<Self> {
        let how = match interpolation {
            "nearest" => Interpolation::Nearest,
            "bilinear" => Interpolation::Bilinear,
            "bicubic" => Interpolation::Bicubic,
            _ => return Err(PyValueError::new_err(format!("cannot warp with {interpolation}"))),
        };
        self.0.warp(size, &map, how, fill).map(Self).raise()
    }

    fn grey(&mut self) -> PyResult<Self> {
        self.kept()?.grey().map(Self).raise()
    }

    fn histogram(&mut self) -> PyResult<Vec<usize>> {
        self.kept()?.histograms().map(Vec::into_flattened).raise()
    }

    fn filter(&mut self, weights: [f32; 9], offset: f32) -> PyResult<Self> {
        self.kept()?.filter(weights, offset).map(Self).raise()
    }

    fn blur(&self, deviation: f32) -> PyResult<Self> {
        self.0.blur(deviation).map(Self).raise()
    }

    fn blend(&self, other: &Self, share: f32) -> PyResult<Self> {
        self.0.blend(&other.0, share).map(Self).raise()
    }

    fn turn_hue(&self, turn: u8) -> PyResult<Self> {
        self.0.turn_hue(turn).map(Self).raise()
    }
}
