//! Functions of an element that are written down as expressions, and so run on whole columns.

mod function;
mod operators;

use std::sync::Arc;

use headrace_engine::{Json, Layout};

pub(crate) use self::function::ExprFunction;
use crate::{DType, IntoValue, Result, Value, json};

/// A value that is computed from each element, for [`Dataset::map_expr`](crate::Dataset::map_expr).
///
/// `+`, `-`, `*` and `/` broadcast as in NumPy. Arrays are never promoted, so both operands must
/// have one dtype. A plain number takes the dtype of the array that it meets.
#[derive(Clone)]
#[must_use]
pub struct Expr(Arc<Node>);

enum Node {
    Element,
    Constant(Result<Value>),
    /// An `i64` or an `f64` that has no dtype of its own.
    Number(Value),
    Item(Expr, Key),
    Nest(Layout, Vec<Expr>),
    Kernel {
        name: String,
        params: Json,
        inputs: Vec<Expr>,
    },
}

enum Key {
    /// One of the items of a tuple, which must have exactly `len`.
    Position {
        index: usize,
        len: usize,
    },
    Name(String),
}

impl Expr {
    fn new(node: Node) -> Self {
        Self(Arc::new(node))
    }

    pub(crate) fn element() -> Self {
        Self::new(Node::Element)
    }

    /// The same value for every element.
    pub fn constant(value: impl IntoValue) -> Self {
        Self::new(Node::Constant(value.into_value()))
    }

    /// A dict of these entries, in their order.
    pub fn dict<K: Into<Arc<str>>>(entries: impl IntoIterator<Item = (K, Self)>) -> Self {
        let (keys, items): (Vec<_>, _) =
            entries.into_iter().map(|(key, item)| (key.into(), item)).unzip();
        Self::new(Node::Nest(Layout::Dict(keys.into()), items))
    }

    /// The result of any kernel in the [`registry`](crate::registry), as with [`call`](crate::call).
    pub fn call(kernel: &str, inputs: impl IntoIterator<Item = Self>, params: Json) -> Self {
        Self::new(Node::Kernel { name: kernel.into(), params, inputs: Vec::from_iter(inputs) })
    }

    fn ufunc(op: &str, operands: impl IntoIterator<Item = Self>) -> Self {
        Self::call("ufunc", operands, json!({"op": op}))
    }

    /// An entry of a dict.
    pub fn get(&self, key: &str) -> Self {
        Self::new(Node::Item(self.clone(), Key::Name(key.into())))
    }

    /// The array as another dtype.
    pub fn cast(&self, dtype: DType) -> Self {
        Self::call("cast", [self.clone()], json!({"dtype": dtype}))
    }

    /// The array with each item kept between `low` and `high`.
    pub fn clip(&self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        Self::ufunc("clip", [self.clone(), low.into(), high.into()])
    }

    /// The array with so many zeros before and after each axis.
    pub fn pad(&self, widths: &[[usize; 2]]) -> Self {
        Self::call("pad", [self.clone(), 0.into()], json!({"widths": widths, "mode": "constant"}))
    }

    /// The items of the array in another shape. One size may be -1, for whatever is left.
    pub fn reshape(&self, shape: &[i64]) -> Self {
        Self::call("reshape", [self.clone()], json!({"shape": shape}))
    }

    /// The array with its axes in this order, such as `[2, 0, 1]` for channels first.
    pub fn transpose(&self, axes: &[usize]) -> Self {
        Self::call("transpose", [self.clone()], json!({"axes": axes}))
    }

    /// Class numbers as float32 rows of `depth`, with a one at the class.
    pub fn one_hot(&self, depth: usize) -> Self {
        Self::call("one_hot", [self.clone()], json!({"depth": depth}))
    }
}

/// An [`Expr`], or a tuple of them that stands for a tuple of values. Tuples may nest.
pub trait Exprs {
    /// The parts of `whole`.
    fn split(whole: Expr) -> Self;

    /// One expression for all the parts.
    fn join(self) -> Expr;
}

impl Exprs for Expr {
    fn split(whole: Expr) -> Self {
        whole
    }

    fn join(self) -> Expr {
        self
    }
}

macro_rules! tuples {
    ($($len:literal: ($($T:ident $index:tt),*))*) => {$(
        impl<$($T: Exprs),*> Exprs for ($($T,)*) {
            fn split(whole: Expr) -> Self {
                let item = |index| Node::Item(whole.clone(), Key::Position { index, len: $len });
                ($($T::split(Expr::new(item($index))),)*)
            }

            fn join(self) -> Expr {
                Expr::new(Node::Nest(Layout::Tuple, vec![$(self.$index.join()),*]))
            }
        }
    )*};
}

tuples!(2: (A 0, B 1) 3: (A 0, B 1, C 2) 4: (A 0, B 1, C 2, D 3) 5: (A 0, B 1, C 2, D 3, E 4));
