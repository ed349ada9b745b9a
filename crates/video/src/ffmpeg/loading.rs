//! Finding FFmpeg's libraries, and loading them once.

use std::env::consts::OS;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use headrace_engine::runtime::PerProcess;
use headrace_engine::sync::Mutex;
use headrace_engine::{Error, Result};
use libloading::Library;

use super::api::Api;
use super::layout::{RELEASES, Release};

/// Each needs only those before it.
const LIBRARIES: [&str; 4] = ["avutil", "swscale", "avcodec", "avformat"];
const VARIABLE: &str = "HEADRACE_FFMPEG";
/// Where Homebrew puts libraries, which macOS does not search.
const HOMEBREW: [&str; 2] = ["/opt/homebrew/lib", "/usr/local/lib"];
const QUIET: i32 = -8;

static FOLDERS: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Names folders in which to look for FFmpeg before the system's. Only the first call counts.
pub fn set_library_folders(folders: Vec<PathBuf>) {
    _ = FOLDERS.set(folders);
}

/// A failure is not remembered, so FFmpeg may be installed while a notebook runs.
pub fn api() -> Result<&'static Api> {
    static API: OnceLock<Api> = OnceLock::new();
    static LOADING: PerProcess<Mutex<()>> = PerProcess::new();
    if let Some(api) = API.get() {
        return Ok(api);
    }
    let _turn = LOADING.get().lock();
    match API.get() {
        Some(api) => Ok(api),
        None => find().map(|api| API.get_or_init(|| api)),
    }
}

fn find() -> Result<Api> {
    let mut faults = Vec::new();
    let mut attempt = |tried: Result<Option<Api>, String>| {
        tried.unwrap_or_else(|fault| {
            faults.push(fault);
            None
        })
    };
    let chosen = std::env::var_os(VARIABLE).filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let found = match &chosen {
        Some(folder) => attempt(from_folder(folder)),
        None => {
            let homebrew = HOMEBREW.iter().filter(|_| OS == "macos").map(PathBuf::from);
            let mut folders = FOLDERS.get().into_iter().flatten().cloned().chain(homebrew);
            let found = folders.find_map(|folder| attempt(from_folder(&folder)));
            found.or_else(|| RELEASES.iter().find_map(|release| attempt(from_system(release))))
        }
    };
    found.ok_or_else(|| {
        let (oldest, newest) = (RELEASES[RELEASES.len() - 1].number, RELEASES[0].number);
        let fault = match (faults.first(), &chosen) {
            (Some(fault), _) => fault.clone(),
            (None, Some(folder)) => format!("{VARIABLE} is {}, which has none", folder.display()),
            (None, None) => "none was found".into(),
        };
        Error::plan(format!("video needs FFmpeg {oldest} to {newest}, but {fault}")).outage().remedy(format!(
            "Run pip install 'headrace[video]', or set {VARIABLE} to the folder of its libraries"
        ))
    })
}

/// The major version in the name of one of `library`'s files. Wheels add a hash to names, as in
/// `libavcodec-6f073685.so.62.28.103` or `avcodec-62-6f073685.dll`.
fn major_in(name: &str, library: &str) -> Option<u32> {
    let parts: Vec<_> = name.strip_prefix("lib").unwrap_or(name).split(['.', '-']).collect();
    let is_shared = parts.iter().any(|part| ["so", "dylib", "dll"].contains(part));
    (parts[0] == library && is_shared).then_some(())?;
    parts.iter().find_map(|part| part.parse().ok().filter(|_| part.len() <= 2))
}

fn from_folder(folder: &Path) -> Result<Option<Api>, String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    let file = |(library, major): (&str, u32)| {
        let name = names.iter().find(|name| major_in(name, library) == Some(major))?;
        std::path::absolute(folder.join(name)).ok()
    };
    for release in &RELEASES {
        let files = LIBRARIES.into_iter().zip(release.majors()).map(file);
        if let Some(files) = files.collect::<Option<Vec<_>>>() {
            let loaded = load(&files, release).or_else(|fault| {
                folder.ends_with("av.libs").then_some(()).ok_or(fault)?;
                let _needed = open_all(folder, &names);
                load(&files, release)
            });
            return loaded.map(Some);
        }
    }
    match names.iter().find_map(|name| major_in(name, "avcodec")) {
        Some(major) => Err(format!(
            "{} has an unknown or incomplete one, with libavcodec {major}",
            folder.display()
        )),
        None => Ok(None),
    }
}

/// In older wheels, a library finds those beside it only if they are loaded already.
fn open_all(folder: &Path, names: &[String]) -> Vec<Library> {
    let (mut left, mut opened) = (Vec::from_iter(names), Vec::new());
    loop {
        let before = left.len();
        left.retain(|name| open(&folder.join(name)).map(|library| opened.push(library)).is_err());
        if left.len() == before {
            return opened;
        }
    }
}

fn from_system(release: &'static Release) -> Result<Option<Api>, String> {
    let file = |(library, major): (&str, u32)| match OS {
        "windows" => PathBuf::from(format!("{library}-{major}.dll")),
        "macos" => format!("lib{library}.{major}.dylib").into(),
        _ => format!("lib{library}.so.{major}").into(),
    };
    let files: Vec<_> = LIBRARIES.into_iter().zip(release.majors()).map(file).collect();
    if open(&files[0]).is_ok() { load(&files, release).map(Some) } else { Ok(None) }
}

fn open(file: &Path) -> Result<Library, libloading::Error> {
    #[cfg(windows)]
    if file.is_absolute() {
        use libloading::os::windows::{LOAD_WITH_ALTERED_SEARCH_PATH, Library};
        // SAFETY: as below. The flag finds the libraries that lie beside this one.
        return unsafe { Library::load_with_flags(file, LOAD_WITH_ALTERED_SEARCH_PATH) }
            .map(Into::into);
    }
    // SAFETY: FFmpeg's libraries ask nothing of the process that loads them.
    unsafe { Library::new(file) }
}

fn load(files: &[PathBuf], release: &'static Release) -> Result<Api, String> {
    let place = files[2].display();
    let failed = |error: libloading::Error| {
        let cause =
            std::error::Error::source(&error).map_or(error.to_string(), |it| it.to_string());
        format!("the one with {place} does not load: {cause}")
    };
    let libraries =
        files.iter().map(|file| open(file)).collect::<Result<_, _>>().map_err(failed)?;
    let api = Api::new(libraries, release).map_err(failed)?;
    let versions =
        [api.avutil_version, api.swscale_version, api.avcodec_version, api.avformat_version];
    // SAFETY: these take nothing, and return a constant.
    let majors = versions.map(|version| unsafe { version() } >> 16);
    if majors != release.majors() || usize::BITS != 64 {
        return Err(format!("{place} is not of a 64-bit FFmpeg {}", release.number));
    }
    // SAFETY: it only stores the number. Faults are reported as errors instead.
    unsafe { (api.av_log_set_level)(QUIET) };
    Ok(api)
}

#[cfg(test)]
mod tests {
    use super::major_in;

    #[test]
    fn versions_are_read_from_each_systems_names() {
        for name in [
            "libavcodec.so.62",
            "libavcodec-12345678.so.62.28.103",
            "libavcodec.62.28.103.dylib",
            "avcodec-62-6f073685.dll",
        ] {
            assert_eq!(major_in(name, "avcodec"), Some(62));
        }
        for name in ["libavcodec.so", "libavcodec.a", "avcodec-62.def", "libavformat.so.62"] {
            assert_eq!(major_in(name, "avcodec"), None);
        }
    }
}
