//! Recording what a function does with one element.

use std::sync::Arc;

use super::arguments::{self, Arguments};
use super::{Expect, Hole, KernelCall, OnError, Op, Pattern, Register};
use crate::{Call, Column, Json, Origin, Registry, Result, Value};

#[derive(Clone, PartialEq)]
pub(super) enum Step {
    Compute(Op),
    Test(Register, Expect),
    /// Hands back the rows in which the register is false.
    Require(Register),
    Return(Register),
    /// Hands back all rows, for this reason.
    Interpret(String),
}

/// Each instruction runs on the element as it is recorded, just as it will in a program.
pub struct Trace {
    pub(super) steps: Vec<Step>,
    values: Vec<Value>,
    call: Call,
    registry: &'static Registry,
}

impl Trace {
    pub fn new(element: Value, call: Call, registry: &'static Registry) -> Self {
        Self { steps: Vec::new(), values: vec![element], call, registry }
    }

    pub fn is_exact(&self) -> bool {
        self.call.exact
    }

    /// The element's value in a register. It may be lazy.
    pub fn value(&self, register: Register) -> &Value {
        &self.values[register]
    }

    /// Like `value`, but computed. That is not recorded, so the program leaves it lazy.
    pub fn computed(&mut self, register: Register) -> Result<Value> {
        self.values[register] = self.values[register].clone().force()?;
        Ok(self.values[register].clone())
    }

    pub fn compute(&mut self, op: Op) -> Result<Register> {
        let operand = |register: Register| Column::Rows(vec![self.values[register].clone()]);
        let operands = op.operands().into_iter().map(operand).collect();
        let result = op.run(operands, std::slice::from_mut(&mut self.call));
        self.values.push(result.get(0).into_result()?);
        self.steps.push(Step::Compute(op));
        Ok(self.values.len() - 1)
    }

    /// Calls a registered kernel. If it is not a declared one, later steps are kept to elements that
    /// have the same values in its holes.
    pub fn call_kernel(
        &mut self,
        name: &str,
        mut params: Json,
        mut holes: Vec<Hole>,
        inputs: Vec<Register>,
        on_error: OnError,
    ) -> Result<Register> {
        let values: Vec<_> = holes.iter().map(|hole| self.values[hole.1].clone()).collect();
        let example = arguments::example(&params, &holes, &values).map_err(|e| e.in_step(name))?;
        let kernel = self.registry.kernel(name, &example)?;
        let template =
            if holes.is_empty() { None } else { self.registry.template(name, &example)? };
        let arguments = template.map(|template| Arguments::new(template, &params, &holes));
        if arguments.is_none() {
            holes.drain(..).try_for_each(|hole| self.expect_value(hole.1))?;
            params = example;
        }
        let inputs = match kernel.takes_arrays() {
            true => inputs.into_iter().map(|input| self.as_arrays(input)).collect::<Result<_>>()?,
            false => inputs,
        };
        let call = KernelCall { kernel, params, holes, arguments, inputs, on_error };
        self.compute(Op::Kernel(Arc::new(call)))
    }

    /// The register as a kernel takes it. A constant stays one, which lets work be put off.
    fn as_arrays(&mut self, register: Register) -> Result<Register> {
        let value = &self.values[register];
        if value.is_arrays() && !Pattern::of(value).has_other() {
            return Ok(register);
        }
        let mut ops = self.steps.iter().filter(|step| matches!(step, Step::Compute(_)));
        match register.checked_sub(1).and_then(|index| ops.nth(index)) {
            Some(Step::Compute(Op::Constant(_))) => {
                self.compute(Op::Constant(value.clone().into_arrays()?))
            }
            _ => self.compute(Op::Arrays(register)),
        }
    }

    /// A register that holds the same array, standing for an object of this kind. A plain array
    /// keeps any [mark](Origin::is_mark).
    pub fn mark(&mut self, register: Register, origin: Origin) -> Result<Register> {
        let found = self.values[register].origin();
        let is_same = found == origin || found.is_mark() && origin == Origin::Native;
        if is_same { Ok(register) } else { self.compute(Op::Mark(register, origin)) }
    }

    /// Keeps later steps to elements whose value here has the same [`Pattern`].
    pub fn expect_type(&mut self, register: Register) {
        self.steps.push(Step::Test(register, Expect::Type(Pattern::of(&self.values[register]))));
    }

    /// Keeps later steps to elements whose value here has the same truth.
    pub fn expect_truth(&mut self, register: Register) -> Result<bool> {
        let truth = self.computed(register)?.truth()?;
        self.steps.push(Step::Test(register, Expect::Truth(truth)));
        Ok(truth)
    }

    /// Keeps later steps to elements that have the same value here.
    pub fn expect_value(&mut self, register: Register) -> Result<()> {
        let value = self.computed(register)?.detach()?;
        self.steps.push(Step::Test(register, Expect::Value(value)));
        Ok(())
    }

    /// Leaves elements whose value here is false to the interpreter. Tells whether this one stays.
    pub fn require(&mut self, register: Register) -> Result<bool> {
        self.steps.push(Step::Require(register));
        self.computed(register)?.truth()
    }

    pub fn finish(&mut self, result: Register) {
        self.steps.push(Step::Return(result));
    }

    /// Ends a trace that cannot go on. Elements that take the same branches are to be interpreted.
    pub fn give_up(&mut self, reason: String) {
        self.steps.push(Step::Interpret(reason));
    }
}
