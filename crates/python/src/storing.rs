//! Saving, and telling caches of the files that Python code reads.

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use headrace_engine::cache::{self, Access};
use pyo3::exceptions::PyPermissionError;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use crate::plan::PyPlan;

/// A plan with no elements, each pass over which saves `plan`.
#[pyfunction]
pub fn saving(py: Python<'_>, plan: &PyPlan, folder: PathBuf) -> PyResult<PyPlan> {
    plan.ask(py, move |plan| cache::saving(plan, &folder)).map(PyPlan)
}

/// From now on, a cache that is filling depends on the files that its functions open to read.
#[pyfunction]
pub fn watch_opened_files(py: Python<'_>) -> PyResult<()> {
    static WATCHING: AtomicBool = AtomicBool::new(false);
    if !WATCHING.swap(true, Relaxed) {
        py.import("sys")?.call_method1("addaudithook", (wrap_pyfunction!(audit, py)?,))?;
    }
    Ok(())
}

/// Whether this is a worker whose calls must leave no trace, and whether one has tried to.
pub static FORBIDS_WRITING: AtomicBool = AtomicBool::new(false);
pub static HAS_TRIED_WRITING: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// How often Python code has opened a file or started a program on this thread.
    pub static OPENINGS: Cell<u64> = const { Cell::new(0) };
}

#[pyfunction]
fn audit(event: &str, arguments: &Bound<'_, PyTuple>) -> PyResult<()> {
    let py = arguments.py();
    let path = || {
        arguments.get_item(0).ok()?.extract::<PathBuf>().ok()?.into_os_string().into_string().ok()
    };
    let counts = || cache::is_listening() && !is_importing(py);
    match event {
        "open" => {
            OPENINGS.set(OPENINGS.get() + 1);
            if let (Some(path), Ok(flags)) = (path(), arguments.get_item(2)?.extract()) {
                return opened(py, &path, flags);
            }
        }
        "os.listdir" | "os.scandir" if counts() => {
            cache::note(Access::Listing, &path().unwrap_or(".".into()));
        }
        "sqlite3.connect" => {
            for path in path().iter().filter(|path| *path != ":memory:") {
                let file = path.strip_prefix("file:").and_then(|uri| uri.split('?').next());
                let file = file.unwrap_or(path);
                // Changes wait in a log beside the database, for as long as a writer has it open.
                [file, &format!("{file}-wal")].into_iter().for_each(cache::note_file);
            }
        }
        "socket.connect" if counts() => cache::note(Access::Unseen, "connects to a server"),
        "subprocess.Popen" | "os.system" if counts() => {
            OPENINGS.set(OPENINGS.get() + 1);
            let command = arguments.get_item(usize::from(event != "os.system"))?;
            let words: Vec<String> = match command.cast::<PyList>() {
                Ok(words) => words.iter().map(|word| word.to_string()).collect(),
                Err(_) => command.to_string().split([' ', '\'', '"']).map(Into::into).collect(),
            };
            // A program that is given files is taken to read just those.
            if words.iter().skip(1).filter(|word| cache::note_path(word)).count() == 0 {
                cache::note(Access::Unseen, "runs another program");
            }
        }
        _ => {}
    }
    Ok(())
}

fn opened(py: Python<'_>, path: &str, flags: i32) -> PyResult<()> {
    /// What the system makes up as it is read, and what imports read.
    const NOT_DATA: ([&str; 3], [&str; 2]) = (["/proc/", "/sys/", "/dev/"], [".py", ".pyc"]);
    let is_made_up = NOT_DATA.0.iter().any(|root| path.starts_with(root));
    if (is_made_up && !path.starts_with("/dev/shm/"))
        || NOT_DATA.1.iter().any(|it| path.ends_with(it))
    {
        return Ok(());
    }
    let writes = flags & (libc::O_WRONLY | libc::O_RDWR) != 0;
    if writes && FORBIDS_WRITING.load(Relaxed) && !is_importing(py) {
        HAS_TRIED_WRITING.store(true, Relaxed);
        return Err(PyPermissionError::new_err("this call is made again in the parent process"));
    }
    let is_output = flags & (libc::O_WRONLY | libc::O_TRUNC | libc::O_EXCL) != 0;
    cache::note(if is_output { Access::Written } else { Access::File }, path);
    Ok(())
}

/// What a library does as it is imported is no part of any element.
fn is_importing(py: Python<'_>) -> bool {
    let look = || -> PyResult<bool> {
        let mut frame = py.import("sys")?.call_method0("_getframe")?;
        while !frame.is_none() {
            let file = frame.getattr("f_code")?.getattr("co_filename")?.to_string();
            if file.starts_with("<frozen importlib") {
                return Ok(true);
            }
            frame = frame.getattr("f_back")?;
        }
        Ok(false)
    };
    look().unwrap_or(false)
}
