//! Which vector instructions our own code uses. Every choice between versions of a loop is made
//! here, so that `HEADRACE_SIMD` can cap them all. The level never changes a result.

use std::ffi::OsStr;
use std::sync::LazyLock;

pub use headrace_macros::multiversion;

use crate::{Error, Result};

const VARIABLE: &str = "HEADRACE_SIMD";

/// A set of instructions. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Portable code alone, which the compiler may still turn into SSE2 or NEON.
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Sse4,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
    /// With VBMI2 and VNNI, as from Ice Lake and Zen 4 on.
    #[cfg(target_arch = "x86_64")]
    Avx512Vbmi,
    #[cfg(target_arch = "aarch64")]
    Neon,
}

/// The level in use, and what is wrong with the variable.
static CHOSEN: LazyLock<(Level, Result<()>)> = LazyLock::new(|| {
    let best = Level::supported().last().unwrap_or(Level::Baseline);
    match capped(best, &std::env::var_os(VARIABLE).unwrap_or_default()) {
        Ok(level) => (level, Ok(())),
        Err(error) => (best, Err(error)),
    }
});

impl Level {
    const ALL: &[Self] = cfg_select! {
        target_arch = "x86_64" => {
            &[Self::Baseline, Self::Sse4, Self::Avx2, Self::Avx512, Self::Avx512Vbmi]
        }
        target_arch = "aarch64" => { &[Self::Baseline, Self::Neon] }
        _ => { &[Self::Baseline] }
    };

    /// The highest level that the processor has and the variable allows. That is read once.
    #[inline]
    pub fn in_use() -> Self {
        CHOSEN.0
    }

    /// If this is true, the processor has the level's instructions.
    #[inline]
    pub fn is_allowed(self) -> bool {
        self <= Self::in_use()
    }

    /// The levels that the processor has, from the lowest.
    pub fn supported() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().take_while(|level| level.is_detected())
    }

    /// As the variable spells it.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    fn is_detected(self) -> bool {
        match self {
            Self::Baseline => true,
            #[cfg(target_arch = "x86_64")]
            Self::Sse4 => headrace_macros::is_x86_level_detected!(Sse4),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => headrace_macros::is_x86_level_detected!(Avx2),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => headrace_macros::is_x86_level_detected!(Avx512),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512Vbmi => headrace_macros::is_x86_level_detected!(Avx512Vbmi),
            #[cfg(target_arch = "aarch64")]
            Self::Neon => std::arch::is_aarch64_feature_detected!("neon"),
        }
    }
}

/// Fails if the variable names no level. Loops cannot report that, so entry points ask first.
pub fn check_setting() -> Result<()> {
    CHOSEN.1.clone()
}

fn capped(best: Level, setting: &OsStr) -> Result<Level> {
    if setting.is_empty() {
        return Ok(best);
    }
    let cap = Level::ALL.iter().find(|level| setting.eq_ignore_ascii_case(level.name()));
    cap.map(|&cap| best.min(cap)).ok_or_else(|| {
        let names = Vec::from_iter(Level::ALL.iter().map(|level| level.name())).join(", ");
        let family = std::env::consts::ARCH;
        Error::plan(format!("{VARIABLE} is {setting:?}, which is not a level of {family}"))
            .remedy(format!("Unset it, or use one of {names}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_lowers_the_level_and_never_raises_it() {
        for &best in Level::ALL {
            assert_eq!(capped(best, "".as_ref()).unwrap(), best);
            for &cap in Level::ALL {
                assert_eq!(capped(best, cap.name().as_ref()).unwrap(), best.min(cap));
            }
        }
    }

    #[test]
    fn an_unknown_level_is_an_error_that_lists_the_known() {
        let message = capped(Level::Baseline, "fast".as_ref()).unwrap_err().to_string();
        assert!(message.contains("HEADRACE_SIMD is \"fast\"") && message.contains("baseline"));
    }
}
