//! Every kernel and operator under one name, so that Python, Rust and the command build the same plans.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;

use crate::{
    BoundKernel, Error, Json, Kernel, Operator, Parameters, Parts, Plan, Result, Signature, Value,
};

type KernelBuilder = fn(&'static str, &Json) -> Result<BoundKernel>;
/// A kernel that is bound once the values of its computed parameters are known.
pub(crate) type Template =
    Box<dyn Fn(&dyn Fn(&str) -> Option<Value>) -> Result<BoundKernel> + Send + Sync>;
type TemplateBuilder = fn(&Json) -> Result<Template>;
type OperatorBuilder = fn(&'static str, Parts) -> Result<Plan>;
type Signatures = BTreeMap<&'static str, fn() -> Signature>;

#[derive(Default)]
pub struct Registry {
    kernels: BTreeMap<&'static str, KernelBuilder>,
    operators: BTreeMap<&'static str, OperatorBuilder>,
    templates: BTreeMap<&'static str, TemplateBuilder>,
    kernel_signatures: Signatures,
    operator_signatures: Signatures,
}

/// Reads the parameters of the kernel or operator `name`.
pub(crate) fn parse<T: DeserializeOwned>(name: &str, params: &Json) -> Result<T> {
    serde_path_to_error::deserialize(params)
        .map_err(|error| Error::plan(format!("bad argument: {error}")).in_step(name))
}

impl Registry {
    /// # Panics
    /// If the name is taken.
    pub fn add_kernel<K: Kernel + DeserializeOwned>(&mut self, name: &'static str) {
        let build: KernelBuilder = |name, params| BoundKernel::new(name, parse::<K>(name, params)?);
        assert!(self.kernels.insert(name, build).is_none(), "two kernels are named {name}");
    }

    /// # Panics
    /// If the name is taken.
    pub fn add_operator<O: Operator + DeserializeOwned>(&mut self, name: &'static str) {
        let taken = self.operators.insert(name, Plan::build::<O>).is_some();
        assert!(!taken, "two operators are named {name}");
    }

    /// Adds a kernel that users call by name, with its signature. Its parameters may be computed.
    pub fn declare_kernel<K: Kernel + Parameters + DeserializeOwned>(&mut self) {
        self.add_kernel::<K>(K::NAME);
        self.kernel_signatures.insert(K::NAME, K::signature);
        self.templates.insert(K::NAME, |params| {
            let model: K = parse(K::NAME, params)?;
            Ok(Box::new(move |computed| {
                BoundKernel::of(
                    model.with_arguments(computed).map_err(|error| error.in_step(K::NAME))?,
                )
            }))
        });
    }

    /// Adds an operator, with its signature.
    pub fn declare_operator<O: Operator + Parameters + DeserializeOwned>(&mut self) {
        self.add_operator::<O>(O::NAME);
        self.operator_signatures.insert(O::NAME, O::signature);
    }

    pub fn kernel_signatures(&self) -> impl Iterator<Item = (&'static str, Signature)> {
        self.kernel_signatures.iter().map(|(name, signature)| (*name, signature()))
    }

    pub fn operator_signatures(&self) -> impl Iterator<Item = (&'static str, Signature)> {
        self.operator_signatures.iter().map(|(name, signature)| (*name, signature()))
    }

    /// `params` is a JSON object.
    pub fn kernel(&self, name: &str, params: &Json) -> Result<BoundKernel> {
        let found = self.kernels.get_key_value(name);
        let (name, build) =
            found.ok_or_else(|| Error::plan(format!("no function is named {name}")))?;
        build(name, params)
    }

    /// `params` has an example of each computed parameter. Only a declared kernel has a template.
    pub(crate) fn template(&self, name: &str, params: &Json) -> Result<Option<Template>> {
        self.templates.get(name).map(|build| build(params)).transpose()
    }

    pub fn plan(&self, name: &str, parts: Parts) -> Result<Plan> {
        let found = self.operators.get_key_value(name);
        let (name, build) =
            found.ok_or_else(|| Error::plan(format!("no operator is named {name}")))?;
        build(name, parts)
    }

    pub fn kernel_names(&self) -> impl Iterator<Item = &'static str> {
        self.kernels.keys().copied()
    }

    pub fn operator_names(&self) -> impl Iterator<Item = &'static str> {
        self.operators.keys().copied()
    }
}
