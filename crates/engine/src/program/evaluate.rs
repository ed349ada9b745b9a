//! Running a program over a column, one instruction at a time.

use smallvec::SmallVec;

use super::coded::Register;
use super::op::item;
use super::trace::Step;
use super::tree::Node;
use super::{Expect, OnError, Op, Pattern, Program};
use crate::{Call, Column, Error, Result, Value};

/// The results of a chunk, gathered in parts.
#[derive(Default)]
pub struct Results {
    positions: Vec<usize>,
    parts: Vec<Column>,
}

impl Results {
    /// Adds the results of the rows at `positions` in the chunk.
    pub fn add(&mut self, positions: &[usize], column: Column) {
        self.positions.extend(positions);
        self.parts.push(column);
    }

    /// The column in the chunk's order. Every row must have been added once.
    pub fn finish(self) -> Column {
        let len = self.positions.len();
        let ordered = Column::concat(self.parts).and_then(|joined| {
            if self.positions.is_sorted() {
                return Ok(joined);
            }
            let mut order = vec![0; len];
            self.positions.iter().enumerate().for_each(|(row, &position)| order[position] = row);
            joined.gather(&order)
        });
        ordered.unwrap_or_else(|error| failed(error, len))
    }
}

fn failed(error: Error, len: usize) -> Column {
    Column::Rows(vec![Value::Failed(error); len])
}

/// The positions of the rows that a program hands back. Their calls are as they were.
#[derive(Default)]
pub struct Outcome {
    /// Rows that took a turn that no trace has taken.
    pub untraced: Vec<usize>,
    /// Rows that only the function itself can do.
    pub interpreted: Vec<usize>,
}

/// Rows that have come the same way, with their live values.
struct RowsOnPath {
    positions: Vec<usize>,
    calls: Vec<Call>,
    registers: Vec<Option<Register>>,
}

impl RowsOnPath {
    fn register(&self, register: usize) -> &Register {
        self.registers[register].as_ref().expect("a register lives until its last use")
    }

    fn read(&self, register: usize) -> &Column {
        let Register::Plain(column) = self.register(register) else {
            unreachable!("it was worked out")
        };
        column
    }

    /// Takes the step without working out its operands, if that can be done.
    fn put_off(&mut self, node: &Node) -> bool {
        let result = match &node.step {
            Step::Test(register, Expect::Type(pattern)) => {
                return self.register(*register).is_coded_as(pattern);
            }
            Step::Compute(Op::Kernel(call)) => {
                let operands: SmallVec<[_; 3]> =
                    node.operands.iter().filter_map(|&at| self.registers[at].as_ref()).collect();
                call.run_coded(&operands, &mut self.calls)
            }
            _ => None,
        };
        result.map(|result| self.registers.push(Some(result))).is_some()
    }

    fn work_out(&mut self, node: &Node) -> Result<()> {
        for &register in &node.operands {
            self.registers[register].as_mut().map_or(Ok(()), Register::work_out)?;
        }
        Ok(())
    }

    fn release(&mut self, node: &Node) {
        node.last_uses.iter().for_each(|&register| self.registers[register] = None);
    }

    fn select(&self, rows: &[usize]) -> Result<Self> {
        let gather = |column: &Option<Register>| column.as_ref().map(|all| all.gather(rows));
        let registers = self.registers.iter().map(|column| gather(column).transpose());
        Ok(Self {
            positions: rows.iter().map(|&row| self.positions[row]).collect(),
            calls: rows.iter().map(|&row| self.calls[row]).collect(),
            registers: registers.collect::<Result<_>>()?,
        })
    }

    fn operands(&mut self, node: &Node) -> Vec<Column> {
        let operand = |(index, register): (usize, &usize)| {
            let is_last =
                node.last_uses.contains(register) && !node.operands[index + 1..].contains(register);
            match self.registers[*register].take_if(|_| is_last) {
                Some(Register::Plain(column)) => column,
                _ => self.read(*register).clone(),
            }
        };
        node.operands.iter().enumerate().map(operand).collect()
    }
}

struct Evaluation<'a> {
    calls: &'a mut [Call],
    results: &'a mut Results,
    outcome: Outcome,
}

impl Program {
    /// Runs `input`, the rows at `positions` of a chunk whose calls are `calls`.
    pub fn run(
        &self,
        input: Column,
        positions: Vec<usize>,
        calls: &mut [Call],
        results: &mut Results,
    ) -> Outcome {
        let mut registers = Vec::with_capacity(self.root.len());
        registers.push(Some(Register::Plain(input)));
        let rows = RowsOnPath {
            calls: positions.iter().map(|&at| calls[at]).collect(),
            positions,
            registers,
        };
        let mut evaluation = Evaluation { calls, results, outcome: Outcome::default() };
        evaluation.follow(&self.root, rows);
        let mut outcome = evaluation.outcome;
        outcome.untraced.sort_unstable();
        outcome
    }
}

impl Evaluation<'_> {
    fn follow(&mut self, path: &[Node], mut rows: RowsOnPath) {
        for node in path {
            if node.futile {
                return self.outcome.interpreted.extend(rows.positions);
            }
            if rows.put_off(node) {
                rows.release(node);
                continue;
            }
            if let Err(error) = rows.work_out(node) {
                return self.results.add(&rows.positions, failed(error, rows.positions.len()));
            }
            let passes = match &node.step {
                Step::Compute(op) => self.compute(op, node, &mut rows),
                Step::Test(register, expect) => {
                    if let Expect::Type(Pattern::Nest(..)) = expect {
                        hold_leaf_by_leaf(&mut rows.registers[*register]);
                    }
                    let passes = expect.check(rows.read(*register));
                    if let Some(passes) = &passes {
                        self.divide(&node.otherwise, &rows, rows_where(passes, false));
                    }
                    passes
                }
                Step::Require(register) => Expect::Truth(true)
                    .check(rows.read(*register))
                    .inspect(|passes| self.interpret(&rows, passes)),
                Step::Return(_) => {
                    let result = rows.operands(node).swap_remove(0);
                    rows.positions
                        .iter()
                        .zip(rows.calls)
                        .for_each(|(&at, call)| self.calls[at] = call);
                    return self.results.add(&rows.positions, result);
                }
                Step::Interpret(_) => return self.outcome.interpreted.extend(rows.positions),
            };
            rows.release(node);
            if let Some(passes) = passes {
                if !passes.contains(&true) {
                    return;
                }
                rows = match rows.select(&rows_where(&passes, true)) {
                    Ok(rest) => rest,
                    Err(_) => {
                        let left: Vec<_> = passes.iter().map(|passed| !passed).collect();
                        return self.interpret(&rows, &left);
                    }
                };
            }
        }
        self.outcome.untraced.extend(rows.positions);
    }

    /// Sends each of the rows `left` down the first of a chain of paths whose test it passes. A
    /// row is copied once, however long the chain.
    fn divide(&mut self, mut path: &[Node], rows: &RowsOnPath, mut left: Vec<usize>) {
        while !left.is_empty() {
            let (taken, rest) = match path.first() {
                Some(node @ Node { step: Step::Test(register, expect), futile: false, .. })
                    if !node.otherwise.is_empty() =>
                {
                    left.iter().partition(|&&row| expect.holds_at(rows.read(*register), row))
                }
                _ => (left, Vec::new()),
            };
            if !taken.is_empty() {
                match rows.select(&taken) {
                    Ok(taken) => self.follow(path, taken),
                    Err(_) => {
                        self.outcome
                            .interpreted
                            .extend(taken.iter().map(|&row| rows.positions[row]));
                    }
                }
            }
            (path, left) = (path.first().map_or(path, |node| &node.otherwise), rest);
        }
    }

    /// Fills the next register, and says which rows go on if not all do.
    fn compute(&mut self, op: &Op, node: &Node, rows: &mut RowsOnPath) -> Option<Vec<bool>> {
        let column = match op {
            Op::Item(nests, index) => item(rows.read(*nests), *index),
            _ => op.run(rows.operands(node), &mut rows.calls),
        };
        let passes = column.has_failures().then(|| {
            let mut passes = vec![true; column.len()];
            for (row, error) in column.failures() {
                let position = rows.positions[row];
                passes[row] = false;
                match op.on_error() {
                    OnError::Fail => self.results.add(&[position], failed(error.clone(), 1)),
                    OnError::Interpret => self.outcome.interpreted.push(position),
                }
            }
            passes
        });
        rows.registers.push(Some(Register::Plain(column)));
        passes
    }

    /// Hands back the rows that did not pass.
    fn interpret(&mut self, rows: &RowsOnPath, passes: &[bool]) {
        let rejected = rows.positions.iter().zip(passes).filter(|(_, passed)| !**passed);
        self.outcome.interpreted.extend(rejected.map(|(position, _)| position));
    }
}

fn rows_where(passes: &[bool], wanted: bool) -> Vec<usize> {
    (0..passes.len()).filter(|&row| passes[row] == wanted).collect()
}

fn hold_leaf_by_leaf(register: &mut Option<Register>) {
    if let Some(Register::Plain(Column::Rows(rows))) = register {
        *register = Some(Register::Plain(Column::from_rows(std::mem::take(rows))));
    }
}
