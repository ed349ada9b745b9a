//! Random numbers that follow the pipeline's seed, the epoch and the element.

use headrace_engine::Call;
pub use headrace_engine::random::Rng;

/// A generator for the element that the current closure is working on. Each call gives another.
///
/// ```
/// use rand::RngExt;
///
/// # fn main() -> headrace::Result<()> {
/// let noisy = headrace::Dataset::range(0..4)?
///     .map(|n: i64| Ok(n as f32 + headrace::random::rng().random::<f32>()))?
///     .batch(4)?;
/// let epoch = || noisy.iter::<Vec<f32>>().next().transpose();
/// let (first, second) = (epoch()?, epoch()?);
/// noisy.set_epoch(0);
/// assert!(first != second && first == epoch()?);
/// # Ok(()) }
/// ```
pub fn rng() -> Rng {
    Call::with_current(|call| call.rng("rng", None))
}
