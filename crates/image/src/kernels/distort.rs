//! `perspective` and `elastic`, which draw as torchvision's transforms do.

use headrace_engine::random::Rng;
use headrace_engine::{DType, Error, Result, Tensor, parameters};
use rand::RngExt;
use smallvec::smallvec;

use super::arguments::{PerChannel, require};
use super::degrade::MOST_RADIUS;
use crate::geometry::Field;
use crate::pixels::Raster;
use crate::pixels::blur::{Gaussian, blur};
use crate::steps::{Fill, Matrix, Recipe, Sampling, Size, Step, Steps, draws};

/// x and y of the top left, top right, bottom right and bottom left corner.
pub type Corners = [[f64; 2]; 4];

parameters! {
    pub struct Perspective as "perspective" {
        startpoints: Option<Corners> = None,
        endpoints: Option<Corners> = None,
        distortion_scale: f64 = 0.5,
        p: f64 = 1.0,
        method: Sampling = Sampling::Bilinear,
        fill: PerChannel = PerChannel::All(0.0),
        mask_fill: f64 = 0.0,
        seed: Option<u64> = None,
        per_image: bool = true,
    }
}

impl Perspective {
    /// Pulls each corner inwards. Corners that would fold the image are drawn again.
    fn draw(&self, (height, width): Size, rng: &mut Rng) -> Option<Matrix> {
        let (right, bottom) = ((width - 1) as f64, (height - 1) as f64);
        let start = [[0.0, 0.0], [right, 0.0], [right, bottom], [0.0, bottom]];
        let reach = [width, height].map(|side| (self.distortion_scale * (side / 2) as f64) as u32);
        (0..10).find_map(|_| {
            let end = start.map(|corner| {
                [0, 1]
                    .map(|axis| (corner[axis] - f64::from(rng.random_range(0..=reach[axis]))).abs())
            });
            let matrix = Matrix::perspective(start, end)?;
            let is_whole = !matrix.bounds([0.0, 0.0, right + 1.0, bottom + 1.0])[0].is_nan();
            (is_whole && !matrix.mirrors()).then_some(matrix)
        })
    }
}

impl Recipe for Perspective {
    draws!();

    fn check(&self) -> Result<()> {
        if self.startpoints.is_some() != self.endpoints.is_some() {
            return Err(Error::plan("startpoints and endpoints must be given together")
                .remedy("Leave both out to draw the corners"));
        }
        require("distortion_scale", self.distortion_scale, 0.0..=1.0)?;
        require("p", self.p, 0.0..=1.0)
    }

    fn steps(&self, size: Size, rng: &mut Rng) -> Result<Steps> {
        let matrix = match self.startpoints.zip(self.endpoints) {
            Some((start, end)) => Some(Matrix::perspective(start, end).ok_or_else(|| {
                Error::plan("three of the startpoints or of the endpoints lie on one line")
            })?),
            None => self.draw(size, rng),
        };
        let fill = Fill { image: self.fill.clone(), mask: self.mask_fill };
        let warp = matrix.map(|matrix| Step::Warp { matrix, size, sampling: self.method, fill });
        Ok(warp.filter(|_| rng.random_bool(self.p)).into_iter().collect())
    }
}

parameters! {
    pub struct Elastic as "elastic" {
        alpha: f64 = 50.0,
        sigma: f64 = 5.0,
        p: f64 = 1.0,
        method: Sampling = Sampling::Bilinear,
        fill: PerChannel = PerChannel::All(0.0),
        mask_fill: f64 = 0.0,
        seed: Option<u64> = None,
        per_image: bool = true,
    }
}

impl Elastic {
    /// Uniform noise of up to half of `alpha` pixels either way, blurred.
    fn shifts(&self, size: Size, rng: &mut Rng) -> Result<Tensor> {
        let scale = (self.alpha / f64::from(u16::MAX)) as f32;
        let noise = Raster::build(size, size_of::<f32>(), |out| {
            for four in bytemuck::cast_slice_mut::<_, f32>(out).chunks_mut(4) {
                let draws: [u16; 4] = bytemuck::cast(rng.random::<u64>());
                let shift = |draw: u16| (f32::from(draw) - 32767.5) * scale;
                four.iter_mut().zip(draws).for_each(|(to, draw)| *to = shift(draw));
            }
            Ok(())
        })?;
        let radius = (8.0 * self.sigma + 1.0) as usize / 2;
        let filters = [Gaussian { sigma: self.sigma, radius }; 2];
        Tensor::build_bytes(DType::F32, &[size.0, size.1], |out| blur::<f32>(&noise, filters, out))
    }
}

impl Recipe for Elastic {
    draws!();

    fn check(&self) -> Result<()> {
        if self.method == Sampling::Bicubic {
            return Err(Error::plan("method must be 'bilinear' or 'nearest'"));
        }
        require("alpha", self.alpha, 0.0..)?;
        require("sigma", self.sigma, 0.0..=(MOST_RADIUS / 4) as f64)?;
        require("p", self.p, 0.0..=1.0)
    }

    fn steps(&self, size: Size, rng: &mut Rng) -> Result<Steps> {
        if !rng.random_bool(self.p) {
            return Ok(Steps::new());
        }
        let field = Field::new([self.shifts(size, rng)?, self.shifts(size, rng)?]);
        let fill = Fill { image: self.fill.clone(), mask: self.mask_fill };
        Ok(smallvec![Step::Displace { field, sampling: self.method, fill }])
    }
}
