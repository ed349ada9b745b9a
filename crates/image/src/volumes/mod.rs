//! The functions of `hr.volume`, on arrays of shape `(depth, height, width)` with or without
//! channels after them.

mod voxels;

use headrace_engine::{
    Call, Error, Kernel, Parameters, Registry, Result, Tensor, Value, forward_parameters, input,
    parameters, shape_text,
};
use rand::RngExt;
use serde::Deserialize;
use voxels::{Picks, Size, gather, interpolate};

use crate::pixels::weights::{Filter, Method};

/// What becomes of a volume. Its masks take `picks` in any case.
pub struct Move {
    picks: Picks,
    /// Resamples the volume itself to the size of `picks`.
    filter: Option<Filter>,
    /// What the volume and its masks get where nothing is picked.
    fills: [f64; 2],
}

impl From<Picks> for Move {
    fn from(picks: Picks) -> Self {
        Self { picks, filter: None, fills: [0.0; 2] }
    }
}

/// Decides a [`Move`] from a volume's size.
pub trait Mover: Parameters + Send + Sync + 'static {
    fn decide(&self, size: Size, call: &mut Call) -> Result<Move>;
}

/// The kernel of a [`Mover`]. Its inputs are a volume, and its masks or `None`.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Moving<M>(M);

forward_parameters!(Moving);

fn size_of_volume(volume: &Tensor) -> Result<Size> {
    let refuse = |reason: &str| {
        Err(Error::data(format!("an array of shape {} {reason}", shape_text(volume.shape())))
            .remedy("Pass (depth, height, width), or (depth, height, width, channels)"))
    };
    match *volume.shape() {
        _ if volume.count() == 0 => refuse("has no voxels"),
        [..=4, _, height, channels] if channels > 16 && 4 * channels >= height => {
            refuse("seems to have its channels first")
        }
        [depth, height, width] | [depth, height, width, _] => Ok([depth, height, width]),
        _ => refuse("is not a volume"),
    }
}

impl<M: Mover> Kernel for Moving<M> {
    fn call(&self, inputs: &[Value], call: &mut Call) -> Result<Value> {
        let volume = input(inputs, 0)?.to_tensor()?;
        let size = size_of_volume(&volume)?;
        let Move { picks, filter, fills } = self.0.decide(size, call)?;
        let moved = match filter {
            Some(filter) => interpolate(&volume, picks.each_ref().map(Vec::len), filter)?,
            None => gather(&volume, &picks, fills[0])?,
        };
        let Some(masks) = inputs.get(1).filter(|masks| **masks != Value::None) else {
            return Ok(moved.into());
        };
        let masks = masks.clone().map_leaves(&mut |mask| {
            let mask = mask.to_tensor()?;
            if !mask.shape().starts_with(&size) {
                let (found, size) = (shape_text(mask.shape()), shape_text(size));
                return Err(Error::data(format!("a mask of shape {found} is not of size {size}"))
                    .remedy("Give it the volume's first three axes, with any layers after them"));
            }
            gather(&mask, &picks, fills[1]).map(Value::from)
        })?;
        Ok(Value::tuple([moved.into(), masks]))
    }
}

/// Refuses a result that is empty, or absurdly large.
fn check_result(size: Size) -> Result<()> {
    if size.contains(&0) {
        return Err(Error::plan(format!("a size of {} has no voxels", shape_text(size))));
    }
    let voxels = size.into_iter().fold(1, usize::saturating_mul);
    headrace_engine::limits::DECOMPRESSED_BYTES.check(voxels as u64)
}

/// A box of `size` in a volume of `whole`. `start` is given each axis and the room along it, which
/// is negative if the box is the longer, and says where the box starts.
fn cut(
    whole: Size,
    size: Size,
    pads: bool,
    mut start: impl FnMut(usize, i64) -> i64,
) -> Result<Picks> {
    check_result(size)?;
    let picks: Picks = std::array::from_fn(|axis| {
        let start = start(axis, whole[axis] as i64 - size[axis] as i64);
        let pick = |step| usize::try_from(start.checked_add(step)?).ok();
        (0..size[axis] as i64).map(|step| pick(step).filter(|&at| at < whole[axis])).collect()
    });
    if !pads && picks.iter().flatten().any(Option::is_none) {
        let (size, whole) = (shape_text(size), shape_text(whole));
        return Err(Error::data(format!("the crop of {size} does not fit in a volume of {whole}"))
            .remedy("Pass pad_if_needed=True, or resize the volume first"));
    }
    Ok(picks)
}

parameters! {
    pub struct Crop as "volume_crop" {
        offset: [i64; 3],
        size: Size,
        pad_if_needed: bool = false,
        fill: f64 = 0.0,
        mask_fill: f64 = 0.0,
    }
}

impl Mover for Crop {
    fn decide(&self, whole: Size, _call: &mut Call) -> Result<Move> {
        let picks = cut(whole, self.size, self.pad_if_needed, |axis, _| self.offset[axis])?;
        Ok(Move { fills: [self.fill, self.mask_fill], ..picks.into() })
    }
}

parameters! {
    pub struct CenterCrop as "volume_center_crop" {
        size: Size,
        pad_if_needed: bool = false,
        fill: f64 = 0.0,
        mask_fill: f64 = 0.0,
    }
}

impl Mover for CenterCrop {
    fn decide(&self, whole: Size, _call: &mut Call) -> Result<Move> {
        let picks = cut(whole, self.size, self.pad_if_needed, |_, room| room / 2)?;
        Ok(Move { fills: [self.fill, self.mask_fill], ..picks.into() })
    }
}

parameters! {
    pub struct RandomCrop as "volume_random_crop" {
        size: Size,
        pad_if_needed: bool = false,
        fill: f64 = 0.0,
        mask_fill: f64 = 0.0,
        seed: Option<u64> = None,
    }
}

impl Mover for RandomCrop {
    fn decide(&self, whole: Size, call: &mut Call) -> Result<Move> {
        let mut rng = call.rng(Self::NAME, self.seed);
        let draw = |_, room: i64| rng.random_range(room.min(0)..=room.max(0));
        let picks = cut(whole, self.size, self.pad_if_needed, draw)?;
        Ok(Move { fills: [self.fill, self.mask_fill], ..picks.into() })
    }
}

#[derive(Clone, Deserialize, serde::Serialize)]
#[serde(untagged, expecting = "expected 0, 1 or 2, or several of them")]
pub enum Axes {
    One(usize),
    Several(Vec<usize>),
}

impl Axes {
    /// Reverses each of them for which `flips` says so. It is asked for all three, in order.
    fn reverse(&self, size: Size, mut flips: impl FnMut() -> bool) -> Result<Move> {
        let axes = match self {
            Self::One(axis) => std::slice::from_ref(axis),
            Self::Several(axes) => axes,
        };
        if let Some(axis) = axes.iter().find(|&&axis| axis > 2) {
            return Err(Error::plan(format!("a volume has the axes 0, 1 and 2, and not {axis}")));
        }
        let picks: Picks = std::array::from_fn(|axis| {
            let (len, is_reversed) = (size[axis], flips() && axes.contains(&axis));
            (0..len).map(|at| Some(if is_reversed { len - 1 - at } else { at })).collect()
        });
        Ok(picks.into())
    }
}

parameters! {
    pub struct Flip as "volume_flip" {
        axes: Axes,
    }
}

impl Mover for Flip {
    fn decide(&self, size: Size, _call: &mut Call) -> Result<Move> {
        self.axes.reverse(size, || true)
    }
}

parameters! {
    pub struct RandomFlip as "volume_random_flip" {
        axes: Axes = Axes::Several(vec![0, 1, 2]),
        p: f64 = 0.5,
        seed: Option<u64> = None,
    }
}

impl Mover for RandomFlip {
    fn decide(&self, size: Size, call: &mut Call) -> Result<Move> {
        if !(0.0..=1.0).contains(&self.p) {
            return Err(Error::plan(format!("p must be from 0 to 1, not {}", self.p)));
        }
        let mut rng = call.rng(Self::NAME, self.seed);
        self.axes.reverse(size, || rng.random_bool(self.p))
    }
}

parameters! {
    pub struct Resize as "volume_resize" {
        size: Size,
        method: Method = Method::Bilinear,
        antialias: bool = true,
    }
}

impl Mover for Resize {
    fn decide(&self, whole: Size, _call: &mut Call) -> Result<Move> {
        check_result(self.size)?;
        let picks: Picks = std::array::from_fn(|axis| {
            let (from, to) = (whole[axis], self.size[axis]);
            (0..to).map(|at| Some((2 * at + 1) * from / (2 * to))).collect()
        });
        let filter = Filter { method: self.method, antialias: self.antialias };
        Ok(Move { filter: (self.method != Method::Nearest).then_some(filter), ..picks.into() })
    }
}

pub fn register(registry: &mut Registry) {
    registry.declare_kernel::<Moving<Crop>>();
    registry.declare_kernel::<Moving<CenterCrop>>();
    registry.declare_kernel::<Moving<RandomCrop>>();
    registry.declare_kernel::<Moving<Flip>>();
    registry.declare_kernel::<Moving<RandomFlip>>();
    registry.declare_kernel::<Moving<Resize>>();
}
