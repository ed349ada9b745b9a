//! Sharing a dataset among ranks.

pub fn register(_registry: &mut crate::Registry) {}
