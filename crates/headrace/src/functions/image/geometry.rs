//! Resizing, cropping, padding, flipping and turning, of an image alone or with masks and boxes.

use headrace_engine::{BoundKernel, Json, Parameters};
use headrace_image::kernels::*;

use crate::functions::run;
use crate::{IntoValue, Result, Value, registry};

/// An image with what must move along with it.
///
/// ```
/// use headrace::image::{self, Annotated};
/// use headrace::ndarray::{Array2, Array3, array};
/// use headrace::FromValue;
///
/// let photo = Annotated::new(Array3::<u8>::zeros((10, 20, 3)))?
///     .with_masks(Array2::<u8>::zeros((10, 20)))?
///     .with_boxes(array![[0f32, 0., 5., 5.]])?;
/// let moved = image::flip_left_right(image::resize(photo, [20, 40])?)?;
/// assert_eq!(moved.masks.shape(), [20, 40]);
/// assert_eq!(Array2::<f32>::from_value(moved.boxes)?, array![[30., 0., 40., 10.]]);
/// # Ok::<(), headrace::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Annotated {
    /// The image.
    pub image: Value,
    /// An array of the image's height and width, a nest of them, or `Value::None`. Never blended.
    pub masks: Value,
    /// Rows of four numbers, or `Value::None`. All rows stay, cut to the image.
    pub boxes: Value,
    /// What the four numbers are. It starts as `"xyxy"`.
    pub box_format: &'static str,
    /// Once boxes have moved, a bool for each that says whether it is still in view.
    pub kept: Value,
    /// x, y and perhaps a visibility along the last axis, or `Value::None`.
    pub keypoints: Value,
    /// Rows of two keypoints' positions, which a flip exchanges, or `Value::None`.
    pub flip_pairs: Value,
    /// The least side, in pixels, of a box that is kept.
    pub min_size: f64,
    /// The least area of a box that is kept.
    pub min_area: f64,
    /// The least share of a box that must stay in view for it to be kept.
    pub min_visibility: f64,
}

impl Annotated {
    /// An image with no masks or boxes yet.
    pub fn new(image: impl IntoValue) -> Result<Self> {
        Ok(Self {
            image: image.into_value()?,
            masks: Value::None,
            boxes: Value::None,
            box_format: "xyxy",
            kept: Value::None,
            keypoints: Value::None,
            flip_pairs: Value::None,
            min_size: 0.0,
            min_area: 0.0,
            min_visibility: 0.0,
        })
    }

    /// The same with these masks.
    pub fn with_masks(self, masks: impl IntoValue) -> Result<Self> {
        Ok(Self { masks: masks.into_value()?, ..self })
    }

    /// The same with these boxes.
    pub fn with_boxes(self, boxes: impl IntoValue) -> Result<Self> {
        Ok(Self { boxes: boxes.into_value()?, ..self })
    }

    /// The same with these keypoints.
    pub fn with_keypoints(self, keypoints: impl IntoValue) -> Result<Self> {
        Ok(Self { keypoints: keypoints.into_value()?, ..self })
    }
}

/// What a geometric function moves: an image gives a [`Value`], and an [`Annotated`] gives another.
pub trait Movable: Sized {
    /// What comes back.
    type Moved;

    /// Calls a geometric kernel.
    fn moved_with(self, kernel: &BoundKernel) -> Result<Self::Moved>;

    /// Calls any geometric kernel by name. Parameters that are left out have their defaults.
    fn moved_by(self, kernel: &str, params: Json) -> Result<Self::Moved> {
        self.moved_with(&registry().kernel(kernel, &params)?)
    }
}

impl<T: IntoValue> Movable for T {
    type Moved = Value;

    fn moved_with(self, kernel: &BoundKernel) -> Result<Value> {
        run(kernel, &[self.into_value()?])
    }
}

impl Movable for Annotated {
    type Moved = Self;

    fn moved_with(self, kernel: &BoundKernel) -> Result<Self> {
        let [has_masks, has_boxes, has_keypoints] =
            [&self.masks, &self.boxes, &self.keypoints].map(|part| *part != Value::None);
        let inputs = [
            self.image,
            self.masks,
            self.boxes,
            self.box_format.into(),
            self.keypoints,
            self.min_size.into(),
            self.min_area.into(),
            self.min_visibility.into(),
            self.flip_pairs.clone(),
        ];
        let mut parts = match run(kernel, &inputs)? {
            Value::Nest(_, parts) => parts.into_iter(),
            image => vec![image].into_iter(),
        };
        let [image, masks, boxes, kept, keypoints] =
            [true, has_masks, has_boxes, has_boxes, has_keypoints]
                .map(|is_there| is_there.then(|| parts.next()).flatten().unwrap_or(Value::None));
        Ok(Self { image, masks, boxes, kept, keypoints, ..self })
    }
}

fn follow<T: Movable>(recipe: impl Recipe + Parameters, image: T) -> Result<T::Moved> {
    image.moved_with(&BoundKernel::of(Stepwise(recipe))?)
}

/// The image at `[height, width]`, bilinear and antialiased.
pub fn resize<T: Movable>(image: T, size: [usize; 2]) -> Result<T::Moved> {
    follow(Resize::new().with_size(Some(Target::Both(size[0], size[1]))), image)
}

/// The image resized to fit `[height, width]` without distortion, and padded evenly with zeros.
pub fn resize_with_pad<T: Movable>(image: T, [height, width]: [usize; 2]) -> Result<T::Moved> {
    follow(ResizeWithPad::new(height, width), image)
}

/// The image cropped or padded about its centre to `[height, width]`. Nothing is scaled.
pub fn resize_with_crop_or_pad<T: Movable>(
    image: T,
    [height, width]: [usize; 2],
) -> Result<T::Moved> {
    follow(ResizeWithCropOrPad::new(height, width), image)
}

/// A random part of 8% to all of the image's area, resized to `[height, width]`.
pub fn random_resized_crop<T: Movable>(image: T, size: [usize; 2]) -> Result<T::Moved> {
    follow(RandomResizedCrop::new(Target::Both(size[0], size[1])), image)
}

/// The middle `fraction` of the height and of the width.
pub fn central_crop<T: Movable>(image: T, fraction: f64) -> Result<T::Moved> {
    follow(CentralCrop::new(fraction), image)
}

/// The middle `[height, width]`, with torchvision's rounding. A smaller image is padded with zeros.
pub fn center_crop<T: Movable>(image: T, size: [usize; 2]) -> Result<T::Moved> {
    follow(CenterCrop::new(Target::Both(size[0], size[1])), image)
}

/// A part of shape `size`, at a random offset.
pub fn random_crop<T: Movable>(image: T, size: &[usize]) -> Result<T::Moved> {
    image.moved_with(&BoundKernel::of(RandomCrop::new(size.into()))?)
}

/// The part of `[height, width]` that starts at `[top, left]`.
pub fn crop_to_bounding_box<T: Movable>(
    image: T,
    offset: [usize; 2],
    size: [usize; 2],
) -> Result<T::Moved> {
    follow(CropToBoundingBox::new(offset[0], offset[1], size[0], size[1]), image)
}

/// The image at `[top, left]` on a canvas of zeros of `[height, width]`.
pub fn pad_to_bounding_box<T: Movable>(
    image: T,
    offset: [usize; 2],
    size: [usize; 2],
) -> Result<T::Moved> {
    follow(PadToBoundingBox::new(offset[0], offset[1], size[0], size[1]), image)
}

/// The mirror image.
pub fn flip_left_right<T: Movable>(image: T) -> Result<T::Moved> {
    follow(FlipLeftRight::new(), image)
}

/// The rows in reverse.
pub fn flip_up_down<T: Movable>(image: T) -> Result<T::Moved> {
    follow(FlipUpDown::new(), image)
}

/// The mirror image, half of the time.
pub fn random_flip_left_right<T: Movable>(image: T) -> Result<T::Moved> {
    follow(RandomFlipLeftRight::new(), image)
}

/// The rows in reverse, half of the time.
pub fn random_flip_up_down<T: Movable>(image: T) -> Result<T::Moved> {
    follow(RandomFlipUpDown::new(), image)
}

/// The image turned anticlockwise by `k` quarter turns.
pub fn rot90<T: Movable>(image: T, k: i64) -> Result<T::Moved> {
    follow(Rot90::new().with_k(k), image)
}

/// The image with its height and width exchanged.
pub fn transpose<T: Movable>(image: T) -> Result<T::Moved> {
    follow(Transpose::new(), image)
}

/// The image turned anticlockwise by `degrees`, zoomed, and shifted by pixels right and down.
pub fn affine<T: Movable>(image: T, degrees: f64, scale: f64, shift: [f64; 2]) -> Result<T::Moved> {
    let recipe = Affine::new().with_angle(degrees).with_scale(scale).with_translate(shift.into());
    follow(recipe, image)
}

/// [`affine`] by up to `degrees` either way, a zoom within `scale`, and a shift of up to these
/// fractions of the width and the height.
pub fn random_affine<T: Movable>(
    image: T,
    degrees: f64,
    scale: [f64; 2],
    shift: [f64; 2],
) -> Result<T::Moved> {
    let recipe = RandomAffine::new()
        .with_degrees(Spread::Reach(degrees))
        .with_scale(Interval(scale[0], scale[1]))
        .with_translate(shift.into());
    follow(recipe, image)
}

/// The image turned by up to `degrees` either way.
pub fn random_rotation<T: Movable>(image: T, degrees: f64) -> Result<T::Moved> {
    follow(RandomAffine::new().with_degrees(Spread::Reach(degrees)), image)
}

/// `num_ops` random changes of colour or geometry, of a `magnitude` from 0 to 30.
pub fn rand_augment<T: Movable>(image: T, num_ops: usize, magnitude: usize) -> Result<T::Moved> {
    follow(RandAugment::new().with_num_ops(num_ops).with_magnitude(magnitude as f64), image)
}

/// One random change of colour or geometry, of a random strength.
pub fn trivial_augment<T: Movable>(image: T) -> Result<T::Moved> {
    follow(TrivialAugment::new(), image)
}

/// A random pair of changes from AutoAugment's policy for ImageNet.
pub fn auto_augment<T: Movable>(image: T) -> Result<T::Moved> {
    follow(AutoAugment::new(), image)
}

/// The image with each corner pulled inwards, by up to this share of the way to the middle.
pub fn perspective<T: Movable>(image: T, distortion_scale: f64) -> Result<T::Moved> {
    follow(Perspective::new().with_distortion_scale(distortion_scale), image)
}

/// The image with its pixels shifted by noise of strength `alpha`, smoothed over `sigma` pixels.
pub fn elastic<T: Movable>(image: T, alpha: f64, sigma: f64) -> Result<T::Moved> {
    follow(Elastic::new().with_alpha(alpha).with_sigma(sigma), image)
}

/// Zeros over `holes` rectangles, whose sides are 10% to 20% of the image's.
pub fn coarse_dropout<T: Movable>(image: T, holes: usize) -> Result<T::Moved> {
    follow(CoarseDropout::new().with_num_holes_range(Amount::Fixed(holes as f64)), image)
}
