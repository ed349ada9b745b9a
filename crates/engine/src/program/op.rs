//! The instructions that compute a value.

use std::sync::Arc;

use super::arguments::Arguments;
use crate::{BoundKernel, Call, Column, Json, Layout, Origin, Spec, Value};

/// Names a value. The input is register 0, and each [`Op`] on a path fills the next.
pub type Register = usize;

#[derive(Clone)]
pub enum Op {
    Constant(Value),
    /// One item of a nest whose layout has been tested.
    Item(Register, usize),
    Nest(Layout, Vec<Register>),
    /// Computes the lazy arrays in a value, so that it happens once, and now.
    Force(Register),
    /// See [`Value::into_arrays`].
    Arrays(Register),
    /// An array, marked as standing for another kind of object.
    Mark(Register, Origin),
    Kernel(Arc<KernelCall>),
}

/// What becomes of a row on which an instruction fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnError {
    /// The error is the row's result.
    Fail,
    /// The row is handed back, since the function would raise something else, or catch it.
    Interpret,
}

/// A parameter that is computed for each element: its JSON pointer, and its value.
pub type Hole = (String, Register);

pub struct KernelCall {
    /// Bound to the parameters of the element that was traced.
    pub kernel: BoundKernel,
    pub params: Json,
    pub holes: Vec<Hole>,
    /// Binds it anew for each element, if there are holes.
    pub(super) arguments: Option<Arguments>,
    pub inputs: Vec<Register>,
    pub on_error: OnError,
}

impl Op {
    /// The registers that it reads, in the order in which `run` takes them.
    pub(super) fn operands(&self) -> Vec<Register> {
        match self {
            Self::Constant(_) => Vec::new(),
            Self::Item(source, _)
            | Self::Force(source)
            | Self::Arrays(source)
            | Self::Mark(source, _) => vec![*source],
            Self::Nest(_, items) => items.clone(),
            Self::Kernel(call) => {
                call.inputs.iter().copied().chain(call.holes.iter().map(|hole| hole.1)).collect()
            }
        }
    }

    pub(super) fn on_error(&self) -> OnError {
        if let Self::Kernel(call) = self { call.on_error } else { OnError::Interpret }
    }

    /// Rows of the result may fail.
    pub(super) fn run(&self, mut operands: Vec<Column>, calls: &mut [Call]) -> Column {
        match self {
            Self::Constant(value) => Column::Same(value.clone(), calls.len()),
            Self::Item(_, index) => item(&operands[0], *index),
            Self::Nest(layout, _) => Column::nest(layout.clone(), operands, calls.len()),
            Self::Force(_) => operands.swap_remove(0).force(),
            Self::Arrays(_) => operands.swap_remove(0).into_arrays(),
            Self::Mark(_, origin) => operands.swap_remove(0).with_origin(*origin),
            Self::Kernel(call) => call.run(&operands, calls),
        }
    }

    pub(super) fn spec(&self, mut operands: Vec<Spec>) -> Spec {
        match self {
            Self::Constant(value) => Spec::of(value),
            Self::Item(_, index) => match &operands[0] {
                Spec::Nest(_, items) => items.get(*index).cloned().unwrap_or(Spec::Unknown),
                _ => Spec::Unknown,
            },
            Self::Nest(Layout::List, _) => Spec::Unknown,
            Self::Nest(layout, _) => Spec::Nest(layout.clone(), operands),
            Self::Arrays(_) if operands[0].dtype().is_none() => Spec::Unknown,
            Self::Force(_) | Self::Arrays(_) | Self::Mark(..) => operands.swap_remove(0),
            Self::Kernel(call) if call.holes.is_empty() => call.kernel.spec(&operands),
            Self::Kernel(_) => Spec::Unknown,
        }
    }
}

pub(super) fn item(nests: &Column, index: usize) -> Column {
    let of = |nest: &Value| match nest {
        Value::Nest(_, items) if index < items.len() => Ok(items[index].clone()),
        other => Err(other.is_not("a nest")),
    };
    match nests {
        Column::Nest(_, columns) => columns[index].clone(),
        Column::Same(nest, len) if let Ok(item) = of(nest) => Column::Same(item, *len),
        _ => Column::Rows((0..nests.len()).map(|row| of(&nests.get(row)).into()).collect()),
    }
}

impl PartialEq for Op {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            // A captured array may be far too large to compare.
            (Self::Constant(Value::Tensor(a)), Self::Constant(Value::Tensor(b)))
                if a.address().is_some() && a.address() == b.address() =>
            {
                a.dtype() == b.dtype() && a.shape() == b.shape()
            }
            (Self::Constant(a), Self::Constant(b)) => a == b,
            (Self::Item(a, this), Self::Item(b, that)) => (a, this) == (b, that),
            (Self::Nest(a, these), Self::Nest(b, those)) => (a, these) == (b, those),
            (Self::Force(a), Self::Force(b)) | (Self::Arrays(a), Self::Arrays(b)) => a == b,
            (Self::Mark(a, this), Self::Mark(b, that)) => (a, this) == (b, that),
            (Self::Kernel(a), Self::Kernel(b)) => {
                (a.kernel.name, &a.params, &a.holes, &a.inputs)
                    == (b.kernel.name, &b.params, &b.holes, &b.inputs)
            }
            _ => false,
        }
    }
}

impl KernelCall {
    fn run(&self, operands: &[Column], calls: &mut [Call]) -> Column {
        let (inputs, fillings) = operands.split_at(self.inputs.len());
        match &self.arguments {
            Some(arguments) => arguments.call(inputs, fillings, calls),
            None => self.kernel.call_columns(inputs, calls),
        }
    }
}
