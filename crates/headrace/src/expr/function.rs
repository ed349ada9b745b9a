//! An expression as a step's function. It is traced on one element of each type that it meets.

use std::collections::HashMap;
use std::sync::Arc;

use headrace_engine::program::{OnError, Op, Program, Register, Results, Trace};
use headrace_engine::sync::Mutex;
use headrace_engine::{Call, Column, Concurrency, Function, Layout};

use super::{Expr, Key, Node};
use crate::{DType, Error, Result, Spec, Value, json, registry};

pub struct ExprFunction {
    result: Expr,
    program: Mutex<Arc<Program>>,
}

impl ExprFunction {
    pub fn new(result: Expr) -> Self {
        Self { result, program: Mutex::default() }
    }

    fn program(&self) -> Arc<Program> {
        self.program.lock().clone()
    }

    /// `program` with a path for `element`. One that is full makes way for a new one.
    fn grow(&self, program: &Program, element: Value, call: Call) -> Result<Arc<Program>> {
        let trace = Trace::new(element, call, registry());
        let mut tracer = Tracer { trace, registers: HashMap::new() };
        tracer.trace.expect_type(0);
        let result = tracer.register(&self.result)?;
        tracer.trace.finish(result);
        let grown = match program.is_full() {
            true => Program::default().with(&tracer.trace),
            false => program.with(&tracer.trace),
        };
        let grown = Arc::new(grown.ok_or_else(strayed)?);
        *self.program.lock() = grown.clone();
        Ok(grown)
    }
}

fn strayed() -> Error {
    Error::internal("an element did not follow its trace")
}

impl Function for ExprFunction {
    fn name(&self) -> String {
        "expression".into()
    }

    fn apply(&self, input: Column, calls: &mut [Call]) -> Column {
        let (mut program, mut results, len) = (self.program(), Results::default(), calls.len());
        let (mut pending, mut traced) = (Vec::from_iter(0..len), None);
        while !pending.is_empty() {
            let outcome = match input.gather(&pending) {
                Ok(rows) => program.run(rows, pending, calls, &mut results),
                Err(error) => return Column::Rows(vec![Value::Failed(error); len]),
            };
            pending = [outcome.untraced, outcome.interpreted].concat();
            pending.sort_unstable();
            let grows = |&row: &usize| {
                let grown = match traced.replace(row) == Some(row) {
                    true => Err(strayed()),
                    false => self.grow(&program, input.get(row), calls[row]),
                };
                let fail = |error| results.add(&[row], Column::Rows(vec![Value::Failed(error)]));
                grown.map(|grown| program = grown).map_err(fail).is_ok()
            };
            let failed = pending.iter().position(grows).unwrap_or(pending.len());
            pending.drain(..failed);
        }
        results.finish()
    }

    fn concurrency(&self) -> Concurrency {
        Concurrency::Pure
    }

    fn spec(&self, input: &Spec) -> Spec {
        self.program().spec(input)
    }

    fn explain(&self) -> Vec<String> {
        let paths = self.program().native_paths();
        if paths.is_empty() {
            return vec!["native".into()];
        }
        paths.iter().map(|path| format!("native: {path}")).collect()
    }
}

struct Tracer {
    trace: Trace,
    /// An expression that is used twice is computed, and draws, once.
    registers: HashMap<*const Node, Register>,
}

impl Tracer {
    fn register(&mut self, expr: &Expr) -> Result<Register> {
        if let Some(&known) = self.registers.get(&Arc::as_ptr(&expr.0)) {
            return Ok(known);
        }
        let register = match &*expr.0 {
            Node::Element => 0,
            Node::Constant(value) => self.trace.compute(Op::Constant(value.clone()?))?,
            Node::Number(number) => self.trace.compute(Op::Constant(number.clone()))?,
            Node::Item(nest, key) => {
                let nest = self.register(nest)?;
                let index = position(self.trace.value(nest), key)?;
                self.trace.compute(Op::Item(nest, index))?
            }
            Node::Nest(layout, items) => {
                let items = items.iter().map(|item| self.register(item)).collect::<Result<_>>()?;
                self.trace.compute(Op::Nest(layout.clone(), items))?
            }
            Node::Kernel { name, params, inputs } => {
                let (inputs, params) = (self.inputs(inputs)?, params.clone());
                let result =
                    self.trace.call_kernel(name, params, Vec::new(), inputs, OnError::Fail)?;
                self.trace.expect_type(result);
                result
            }
        };
        self.registers.insert(Arc::as_ptr(&expr.0), register);
        Ok(register)
    }

    /// The numbers among a kernel's inputs take the dtype of its first array.
    fn inputs(&mut self, inputs: &[Expr]) -> Result<Vec<Register>> {
        let mut dtype = None;
        for input in inputs.iter().filter(|input| !matches!(*input.0, Node::Number(_))) {
            let register = self.register(input)?;
            dtype = dtype.or_else(|| Spec::of(self.trace.value(register)).dtype());
        }
        let register = |input: &Expr| match (&*input.0, dtype) {
            (Node::Number(number), Some(dtype)) => {
                self.trace.compute(Op::Constant(number_as(number, dtype)?))
            }
            _ => self.register(input),
        };
        inputs.iter().map(register).collect()
    }
}

fn position(nest: &Value, key: &Key) -> Result<usize> {
    match (nest, key) {
        (Value::Nest(Layout::Tuple | Layout::Named(_), items), Key::Position { index, len })
            if items.len() == *len =>
        {
            Ok(*index)
        }
        (_, Key::Position { len, .. }) => Err(nest.is_not(&format!("a tuple of {len}"))),
        (Value::Nest(layout, _), Key::Name(name)) if let Some(index) = layout.position(name) => {
            Ok(index)
        }
        (_, Key::Name(name)) => Err(nest.get(name).err().unwrap_or_else(strayed)),
    }
}

fn number_as(number: &Value, dtype: DType) -> Result<Value> {
    if number.to_tensor()?.dtype().is_float() && !dtype.is_float() {
        let message = format!("cannot combine {dtype} with the float {}", number.to_f64()?);
        return Err(Error::wrong_type(message).remedy("Cast the array to a float dtype first"));
    }
    crate::call("cast", std::slice::from_ref(number), json!({"dtype": dtype, "checked": true}))
}
