//! Random numbers. The inputs are a distribution's two parameters, which broadcast, and the size.

use bytemuck::cast_slice_mut;
use headrace_engine::random::Rng;
use headrace_engine::{
    Call, Column, DType, Error, Kernel, Registry, Result, Scalar, Shape, Spec, Value,
    forward_parameters, input, parameters,
};
use rand::RngExt;
use rand_distr::{Distribution as _, StandardNormal};
use serde::Deserialize;

use crate::array::{Array, RowCount, dims};
use crate::math::{cast, round_to};

pub fn register(registry: &mut Registry) {
    registry.declare_kernel::<Draw<Uniform>>();
    registry.declare_kernel::<Draw<Normal>>();
    registry.declare_kernel::<Draw<Integers>>();
    registry.declare_kernel::<Draw<Beta>>();
    registry.declare_kernel::<Draw<Gamma>>();
}

/// What every distribution takes.
trait Common {
    fn dtype(&self) -> DType;

    fn seed(&self) -> Option<u64>;
}

macro_rules! distribution {
    ($name:ident as $registered:literal, $dtype:expr $(, $field:ident: $type:ty = $default:expr)*) => {
        parameters! {
            struct $name as $registered {
                dtype: DType = $dtype,
                $($field: $type = $default,)*
                seed: Option<u64> = None,
            }
        }

        impl Common for $name {
            fn dtype(&self) -> DType {
                self.dtype
            }

            fn seed(&self) -> Option<u64> {
                self.seed
            }
        }
    };
}

trait Distribution: Common + Send + Sync + 'static {
    /// With a seed, this picks the stream, so it must never change.
    const STREAM: &str;
    /// What parameters and draws are computed in.
    type Number: Scalar;

    /// Fills `out` with draws that stay in range when they are cast to `dtype`.
    fn fill(
        &self,
        parameters: [Self::Number; 2],
        dtype: DType,
        rng: &mut Rng,
        out: &mut [Self::Number],
    ) -> Result<()>;
}

#[derive(Deserialize)]
#[serde(transparent)]
struct Draw<D>(D);

forward_parameters!(Draw);

/// The shape that NumPy's `size` argument asks for, if it asks for one.
fn requested_shape(size: &Value) -> Result<Option<Shape>> {
    let sizes = match size {
        Value::None => return Ok(None),
        Value::Nest(_, items) => items.iter().map(Value::to_i64).collect(),
        Value::Tensor(tensor) if tensor.count() == 0 => Ok(Vec::new()),
        Value::Tensor(tensor) if tensor.shape().len() <= 1 => tensor.to_i64s(),
        other => Err(other.is_not("a size")),
    };
    let shape = sizes.ok().and_then(|sizes| sizes.iter().map(|&n| n.try_into().ok()).collect());
    shape.map(Some).ok_or_else(|| {
        Error::plan(format!("size must be a count or a tuple of counts, not {size:?}"))
    })
}

impl<D: Distribution> Draw<D> {
    fn draw(
        &self,
        parameters: [Array; 2],
        size: &Value,
        rows: RowCount,
        calls: &mut [Call],
    ) -> Result<Array> {
        let is_scalar = parameters.iter().all(|parameter| parameter.count() == 1);
        let natural = dims::broadcast(parameters.iter().map(Array::shape))?;
        let shape = requested_shape(size)?.unwrap_or(natural);
        let [first, second] = parameters.map(|parameter| {
            if !D::Number::DTYPE.is_float() {
                parameter.integers()?;
            }
            parameter.window().broadcast_to(&shape)?;
            let parameter = cast(&parameter, D::Number::DTYPE)?;
            if is_scalar { Ok(parameter) } else { parameter.broadcast_to(&shape) }
        });
        let (first, second): (Array, Array) = (first?, second?);
        let (firsts, seconds) = (first.tensor().items()?, second.tensor().items()?);
        let count = shape.iter().fold(1, |count: usize, &size| count.saturating_mul(size));
        let mut rngs: Vec<_> =
            calls.iter_mut().map(|call| call.rng(D::STREAM, self.0.seed())).collect();
        let draws = Array::build(rows, D::Number::DTYPE, &shape, &mut |out| {
            let elements = cast_slice_mut(out).chunks_exact_mut(count).zip(&mut rngs);
            for (row, (out, rng)) in elements.enumerate() {
                let pairs = first.row_in(firsts, row).iter().zip(second.row_in(seconds, row));
                for (out, (&a, &b)) in out.chunks_mut(if is_scalar { count } else { 1 }).zip(pairs)
                {
                    self.0.fill([a, b], self.0.dtype(), rng, out)?;
                }
            }
            Ok(())
        })?;
        cast(&draws, self.0.dtype())
    }
}

impl<D: Distribution> Kernel for Draw<D> {
    fn prepare(&mut self) -> Result<()> {
        let floats = D::Number::DTYPE.is_float();
        if self.0.dtype().is_float() == floats {
            return Ok(());
        }
        let (kind, other) =
            if floats { ("a float", "integers") } else { ("an integer", "uniform") };
        Err(Error::plan(format!("dtype must be {kind} type, not {}", self.0.dtype()))
            .remedy(format!("Use random.{other}, or cast the result")))
    }

    fn call(&self, inputs: &[Value], call: &mut Call) -> Result<Value> {
        let parameters = [Array::of(input(inputs, 0)?)?, Array::of(input(inputs, 1)?)?];
        let draws = self.draw(parameters, input(inputs, 2)?, None, std::slice::from_mut(call));
        draws.map(Array::into_value)
    }

    fn call_columns(&self, inputs: &[Column], calls: &mut [Call]) -> Option<Column> {
        let ([first, second, sizes], len @ 1..) = (inputs, calls.len()) else { return None };
        let size = sizes.get(0);
        if !is_shared(sizes) && (1..len).any(|row| sizes.get(row) != size) {
            return None;
        }
        let parameters = [Array::of_column(first)?, Array::of_column(second)?];
        let mut advanced = calls.to_vec();
        let draws = self.draw(parameters, &size, Some(len), &mut advanced).ok()?;
        calls.copy_from_slice(&advanced);
        Some(draws.into_column(len))
    }

    fn spec(&self, inputs: &[Spec]) -> Spec {
        let dims = match inputs {
            [parameters @ .., size] if *size == Spec::of(&Value::None) => {
                dims::broadcast_specs(parameters)
            }
            _ => None,
        };
        dims::typed(self.0.dtype(), dims)
    }
}

fn is_shared(column: &Column) -> bool {
    match column {
        Column::Nest(_, columns) => columns.iter().all(is_shared),
        other => matches!(other, Column::Same(..)),
    }
}

fn require(holds: bool, rule: &str, [a, b]: [impl std::fmt::Display; 2]) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::data(format!("{rule}, but they are {a} and {b}"))) }
}

distribution!(Uniform as "random_uniform", DType::F32);

impl Distribution for Uniform {
    const STREAM: &str = "uniform";
    type Number = f64;

    fn fill(&self, bounds: [f64; 2], dtype: DType, rng: &mut Rng, out: &mut [f64]) -> Result<()> {
        /// Only a range with hardly a value of the dtype in it uses these up.
        const REDRAWS: usize = 64;
        let [low, high] = bounds;
        let (width, end) = (high - low, round_to(dtype, high));
        require(
            width.is_finite() && width >= 0.0,
            "low and high must be finite and in order",
            bounds,
        )?;
        let redraws = if round_to(dtype, low) < end { REDRAWS } else { 0 };
        for out in out {
            for _ in 0..=redraws {
                *out = low + width * rng.random::<f64>();
                if round_to(dtype, *out) < end {
                    break;
                }
            }
        }
        Ok(())
    }
}

distribution!(Normal as "random_normal", DType::F32);

impl Distribution for Normal {
    const STREAM: &str = "normal";
    type Number = f64;

    fn fill(&self, parameters: [f64; 2], _: DType, rng: &mut Rng, out: &mut [f64]) -> Result<()> {
        let [loc, scale] = parameters;
        require(scale >= 0.0, "of loc and scale, scale must not be negative", parameters)?;
        out.fill_with(|| loc + scale * rng.sample::<f64, _>(StandardNormal));
        Ok(())
    }
}

distribution!(Integers as "random_integers", DType::I64, endpoint: bool = false);

impl Distribution for Integers {
    const STREAM: &str = "integers";
    type Number = i64;

    fn fill(&self, bounds: [i64; 2], dtype: DType, rng: &mut Rng, out: &mut [i64]) -> Result<()> {
        let [low, high] = bounds;
        require(low < high || low == high && self.endpoint, "low must be below high", bounds)?;
        let last = high - i64::from(!self.endpoint);
        let spare_bits = 64 - 8 * dtype.size() as u32;
        let held = match dtype {
            DType::Bool => 0..=1,
            DType::U64 => 0..=i64::MAX,
            DType::U8 | DType::U16 | DType::U32 => 0..=(u64::MAX >> spare_bits) as i64,
            _ => i64::MIN >> spare_bits..=i64::MAX >> spare_bits,
        };
        require(
            held.contains(&low) && held.contains(&last),
            "low and high must fit dtype",
            bounds,
        )?;
        out.fill_with(|| rng.random_range(low..=last));
        Ok(())
    }
}

distribution!(Beta as "random_beta", DType::F32);

impl Distribution for Beta {
    const STREAM: &str = "beta";
    type Number = f64;

    fn fill(&self, parameters: [f64; 2], _: DType, rng: &mut Rng, out: &mut [f64]) -> Result<()> {
        let [a, b] = parameters;
        require(are_positive(parameters), "a and b must be positive and finite", parameters)?;
        let beta = rand_distr::Beta::new(a, b).map_err(Error::data)?;
        out.fill_with(|| beta.sample(rng));
        Ok(())
    }
}

distribution!(Gamma as "random_gamma", DType::F32);

impl Distribution for Gamma {
    const STREAM: &str = "gamma";
    type Number = f64;

    fn fill(&self, parameters: [f64; 2], _: DType, rng: &mut Rng, out: &mut [f64]) -> Result<()> {
        let [shape, scale] = parameters;
        if parameters.contains(&0.0) && shape >= 0.0 && scale >= 0.0 {
            out.fill(0.0);
            return Ok(());
        }
        require(
            are_positive(parameters),
            "shape and scale must be positive and finite",
            parameters,
        )?;
        let gamma = rand_distr::Gamma::new(shape, scale).map_err(Error::data)?;
        out.fill_with(|| gamma.sample(rng));
        Ok(())
    }
}

fn are_positive(parameters: [f64; 2]) -> bool {
    parameters.iter().all(|x| x.is_finite() && *x > 0.0)
}
