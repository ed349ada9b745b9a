//! The input pipeline for machine learning.

pub mod cli;

use std::sync::LazyLock;

use headrace_engine::Registry;

/// Every kernel and operator, by name.
pub fn registry() -> &'static Registry {
    static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
        let mut registry = Registry::default();
        headrace_engine::operators::register(&mut registry);
        headrace_engine::cache::register(&mut registry);
        headrace_engine::ranks::register(&mut registry);
        headrace_formats::register(&mut registry);
        headrace_image::register(&mut registry);
        headrace_kernels::register(&mut registry);
        registry
    });
    &REGISTRY
}
