//! What the workers of a `DataLoader` need of the machine.

use headrace_engine::runtime::{default_threads, memory_limit};
use pyo3::prelude::*;

/// This process's cores, and the machine's bytes of memory.
#[pyfunction]
fn machine() -> (usize, usize) {
    (default_threads(), memory_limit())
}

/// Has `malloc` keep what is freed. Each sample would otherwise pay for fresh pages.
#[pyfunction]
fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` has no preconditions.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 256 << 20);
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    #[cfg(unix)]
    module.add_class::<mapping::FileMap>()?;
    module.add_function(wrap_pyfunction!(machine, module)?)?;
    module.add_function(wrap_pyfunction!(keep_freed_memory, module)?)
}

#[cfg(unix)]
mod mapping {
    use std::ffi::{c_int, c_void};

    use pyo3::ffi;
    use pyo3::prelude::*;

    /// Part of a file, as writable bytes. Python's `mmap` would use up a descriptor for each.
    #[pyclass(frozen, module = "headrace._native")]
    pub struct FileMap {
        address: usize,
        len: usize,
    }

    #[pymethods]
    impl FileMap {
        #[new]
        fn new(file: c_int, offset: libc::off_t, len: usize) -> PyResult<Self> {
            let access = libc::PROT_READ | libc::PROT_WRITE;
            // SAFETY: the system chooses the address, so no memory in use is replaced.
            match unsafe {
                libc::mmap(std::ptr::null_mut(), len, access, libc::MAP_SHARED, file, offset)
            } {
                libc::MAP_FAILED => Err(std::io::Error::last_os_error().into()),
                address => Ok(Self { address: address as usize, len }),
            }
        }

        /// Maps the pages of the first `len` bytes at once, far quicker than a fault for each.
        fn populate(&self, len: usize) {
            #[cfg(target_os = "linux")]
            self.advise(len, libc::MADV_POPULATE_READ);
        }

        /// Gives the memory back to the system. The bytes then read as zeros.
        fn discard(&self) {
            #[cfg(target_os = "linux")]
            self.advise(self.len, libc::MADV_REMOVE);
        }

        unsafe fn __getbuffer__(
            this: Bound<'_, Self>,
            view: *mut ffi::Py_buffer,
            flags: c_int,
        ) -> PyResult<()> {
            let (start, len) = (this.get().address as *mut c_void, this.get().len as isize);
            // SAFETY: Python gives a valid view, which takes a reference that keeps the bytes mapped.
            match unsafe { ffi::PyBuffer_FillInfo(view, this.as_ptr(), start, len, 0, flags) } {
                0 => Ok(()),
                _ => Err(PyErr::fetch(this.py())),
            }
        }
    }

    impl FileMap {
        /// A kernel too old for the advice refuses it, which costs only speed or memory.
        #[cfg(target_os = "linux")]
        fn advise(&self, len: usize, advice: c_int) {
            // SAFETY: the range lies within the mapping, and stays mapped.
            unsafe { libc::madvise(self.address as *mut c_void, len.min(self.len), advice) };
        }
    }

    impl Drop for FileMap {
        fn drop(&mut self) {
            // SAFETY: this is the range that `new` mapped, and no view of it is left.
            unsafe { libc::munmap(self.address as *mut c_void, self.len) };
        }
    }
}
