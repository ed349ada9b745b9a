//! `range`: evenly spaced integers.

use num_traits::AsPrimitive;
use serde::Serialize;

use crate::{
    Cardinality, Chunk, Column, DType, Error, Operator, Parts, Pass, Plan, Result, Spec, Tensor,
    with_scalar,
};

crate::parameters! {
    #[derive(Serialize)]
    pub struct Range as "range" {
        start: i64 = 0,
        /// Without one, the range is endless.
        stop: Option<i64> = None,
        step: i64 = 1,
        output_type: DType = DType::I64,
    }
}

impl Range {
    fn len(&self) -> Option<u64> {
        let distance =
            (i128::from(self.stop?) - i128::from(self.start)) * i128::from(self.step.signum());
        Some((distance.max(0) as u64).div_ceil(self.step.unsigned_abs()))
    }

    fn item(&self, position: u64) -> i64 {
        self.start.wrapping_add(self.step.wrapping_mul(position as i64))
    }
}

impl Operator for Range {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        if self.step == 0 && self.stop.is_some() {
            return Err(Error::plan("step must not be zero"));
        }
        let last = self.len().filter(|&len| len > 0).map(|len| [self.start, self.item(len - 1)]);
        let fits = |item: i64| with_scalar!(self.output_type, T => <T as num_traits::NumCast>::from(item).is_some());
        if self.output_type == DType::Bool || !last.into_iter().flatten().all(fits) {
            return Err(Error::plan(format!("the range does not fit in {}", self.output_type))
                .remedy("Use a wider type"));
        }
        parts.expect(0, 0)
    }

    fn cardinality(&self, _plan: &Plan) -> Result<Cardinality> {
        Ok(self.len().map_or(Cardinality::Infinite, Cardinality::Known))
    }

    fn is_indexed(&self, _plan: &Plan) -> Result<bool> {
        Ok(true)
    }

    fn fetch(&self, _plan: &Plan, positions: &[u64], _pass: &Pass) -> Result<Chunk> {
        let items = with_scalar!(self.output_type, T => Tensor::build(&[positions.len()], |items: &mut [T]| {
            items.iter_mut().zip(positions).for_each(|(item, &position)| *item = self.item(position).as_());
            Ok(())
        }));
        Ok(Chunk::at(positions, Column::Dense(items?)))
    }

    fn spec(&self, _plan: &Plan) -> Spec {
        Spec::array(self.output_type, &[])
    }

    fn content_key(&self, plan: &Plan) -> Result<String> {
        Ok(plan.arguments())
    }
}
