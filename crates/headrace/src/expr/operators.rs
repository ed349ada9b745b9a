//! Arithmetic on expressions, and the numbers that can take part in it.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::{Expr, Node};

macro_rules! numbers {
    ($($type:ty as $wide:ty),*) => {$(
        impl From<$type> for Expr {
            fn from(number: $type) -> Self {
                Self::new(Node::Number(<$wide>::from(number).into()))
            }
        }
    )*};
}

numbers!(i32 as i64, i64 as i64, f32 as f64, f64 as f64);

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Self {
        expr.clone()
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:literal),*) => {$(
        operators!(@one $trait $method $op [R: Into<Expr>] Expr, R);
        operators!(@one $trait $method $op [R: Into<Expr>] &Expr, R);
        operators!(@one $trait $method $op [] i64, Expr);
        operators!(@one $trait $method $op [] i64, &Expr);
        operators!(@one $trait $method $op [] f64, Expr);
        operators!(@one $trait $method $op [] f64, &Expr);
    )*};
    (@one $trait:ident $method:ident $op:literal [$($bound:tt)*] $left:ty, $right:ty) => {
        impl<$($bound)*> $trait<$right> for $left {
            type Output = Expr;

            fn $method(self, other: $right) -> Expr {
                Expr::ufunc($op, [self.into(), other.into()])
            }
        }
    };
}

operators!(Add add "add", Sub sub "subtract", Mul mul "multiply", Div div "divide");

impl Neg for &Expr {
    type Output = Expr;

    fn neg(self) -> Expr {
        Expr::ufunc("negative", [self.clone()])
    }
}

impl Neg for Expr {
    type Output = Expr;

    fn neg(self) -> Expr {
        -&self
    }
}
