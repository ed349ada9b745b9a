//! Columns that stay bytes for as long as they can.
//!
//! Arithmetic on a column of bytes changes only a [`Table`] of what each byte stands for, and
//! slicing, flipping and padding move the bytes. So `np.pad(image.astype(np.float32) / 255, 2)`
//! pads a quarter of the memory, and writes its floats once.

use super::{KernelCall, Pattern};
use crate::runtime::activity;
use crate::{Call, Column, DType, ItemUse, Result, Table, Tensor, Value};

/// Fewer items than this are computed sooner than their table.
const FEWEST_ITEMS: usize = 4096;

/// What a register holds.
#[derive(Clone)]
pub(super) enum Register {
    Plain(Column),
    Coded(Coded),
}

#[derive(Clone)]
pub(super) struct Coded {
    /// A dense column of `uint8`.
    codes: Tensor,
    table: Tensor,
}

impl Register {
    /// Makes it plain.
    pub fn work_out(&mut self) -> Result<()> {
        if let Self::Coded(Coded { codes, table }) = self {
            let items = Tensor::build_bytes(table.dtype(), codes.shape(), |out| {
                let _span = activity::span("convert");
                Table::new(table.clone()).look_up(codes.bytes(), None, out);
                Ok(())
            })?;
            *self = Self::Plain(Column::Dense(items));
        }
        Ok(())
    }

    pub fn gather(&self, rows: &[usize]) -> Result<Self> {
        Ok(match self {
            Self::Plain(column) => Self::Plain(column.gather(rows)?),
            Self::Coded(Coded { codes, table }) => {
                Self::Coded(Coded { codes: codes.gather(rows)?, table: table.clone() })
            }
        })
    }

    /// Whether it is coded, and stands for arrays that fit `pattern`.
    pub fn is_coded_as(&self, pattern: &Pattern) -> bool {
        matches!(self, Self::Coded(Coded { codes, table })
            if *pattern == Pattern::Array(table.dtype(), codes.shape().len() - 1))
    }

    fn scalar(&self) -> Option<&Tensor> {
        match self {
            Self::Plain(Column::Same(Value::Tensor(one), _)) if one.shape().is_empty() => Some(one),
            _ => None,
        }
    }

    fn coded(&self) -> Option<Coded> {
        match self {
            Self::Coded(coded) => Some(coded.clone()),
            Self::Plain(Column::Dense(codes))
                if codes.dtype() == DType::U8
                    && codes.count() >= FEWEST_ITEMS
                    && !codes.origin().is_mark() =>
            {
                let table = Tensor::from_slice(&[256], &Table::IDENTITY).ok()?;
                Some(Coded { codes: codes.clone(), table })
            }
            Self::Plain(_) => None,
        }
    }
}

impl KernelCall {
    /// The result, if it can be had without working out any operand.
    pub(super) fn run_coded(&self, operands: &[&Register], calls: &mut [Call]) -> Option<Register> {
        if !self.holes.is_empty() {
            return None;
        }
        let (coded, moved) = match (self.kernel.item_use(), operands) {
            (ItemUse::Maps, _) => return self.map_table(operands, calls[0]).map(Register::Coded),
            (ItemUse::Measures, [Register::Coded(coded), rest @ ..]) => {
                return self.run_on_codes(coded, None, rest, calls).map(Register::Plain);
            }
            (ItemUse::Moves, [Register::Coded(coded), rest @ ..]) => {
                (coded, self.run_on_codes(coded, None, rest, calls)?)
            }
            (ItemUse::Pads, [Register::Coded(coded), fill, rest @ ..]) => {
                let fill = fill.scalar().filter(|fill| fill.dtype() == coded.table.dtype())?;
                let mut items = coded.table.bytes().chunks_exact(fill.dtype().size());
                let code = items.position(|item| item == fill.bytes())?;
                (coded, self.run_on_codes(coded, Some(code as u8), rest, calls)?)
            }
            _ => return None,
        };
        Some(Register::Coded(Coded {
            codes: moved.as_dense()?.clone(),
            table: coded.table.clone(),
        }))
    }

    fn map_table(&self, operands: &[&Register], mut call: Call) -> Option<Coded> {
        let mut shared: Option<Tensor> = None;
        let table_of = |operand: &&Register| {
            if let Some(scalar) = operand.scalar() {
                return Some(scalar.clone().into());
            }
            let Coded { codes, table } = operand.coded()?;
            let first = shared.get_or_insert_with(|| codes.clone());
            (first.address() == codes.address() && first.shape() == codes.shape())
                .then(|| table.into())
        };
        let tables: Vec<Value> = operands.iter().map(table_of).collect::<Option<_>>()?;
        let codes = shared?;
        // A failure may come from a value that the column does not hold, so it only declines.
        let table = self.kernel.call(&tables, &mut call).ok()?.to_tensor().ok()?;
        let has_begun = operands.iter().any(|operand| matches!(operand, Register::Coded(_)));
        (has_begun || Table::beats_arithmetic(table.dtype())).then_some(Coded { codes, table })
    }

    fn run_on_codes(
        &self,
        coded: &Coded,
        fill: Option<u8>,
        rest: &[&Register],
        calls: &mut [Call],
    ) -> Option<Column> {
        let mut inputs = vec![Column::Dense(coded.codes.clone())];
        inputs.extend(fill.map(|code| Column::Same(Tensor::scalar(code).into(), calls.len())));
        for operand in rest {
            let Register::Plain(column) = operand else { return None };
            inputs.push(column.clone());
        }
        self.kernel.call_together(&inputs, calls)
    }
}
