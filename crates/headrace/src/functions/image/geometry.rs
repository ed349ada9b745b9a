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
}

impl Annotated {
    /// An image with no masks or boxes yet.
    pub fn new(image: impl IntoValue) -> Result<Self> {
        let (masks, boxes, kept) = (Value::None, Value::None, Value::None);
        Ok(Self { image: image.into_value()?, masks, boxes, box_format: "xyxy", kept })
    }

    /// The same with these masks.
    pub fn with_masks(self, masks: impl IntoValue) -> Result<Self> {
        Ok(Self { masks: masks.into_value()?, ..self })
    }

    /// The same with these boxes.
    pub fn with_boxes(self, boxes: impl IntoValue) -> Result<Self> {
        Ok(Self { boxes: boxes.into_value()?, ..self })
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
        let [has_masks, has_boxes] = [&self.masks, &self.boxes].map(|part| *part != Value::None);
        let inputs = [self.image, self.masks, self.boxes, self.box_format.into()];
        let mut parts = match run(kernel, &inputs)? {
            Value::Nest(_, parts) => parts.into_iter(),
            image => vec![image].into_iter(),
        };
        let [image, masks, boxes, kept] = [true, has_masks, has_boxes, has_boxes]
            .map(|is_there| is_there.then(|| parts.next()).flatten().unwrap_or(Value::None));
        Ok(Self { image, masks, boxes, box_format: self.box_format, kept })
    }
}

fn follow<T: Movable>(recipe: impl Recipe + Parameters, image: T) -> Result<T::Moved> {
    image.moved_with(&BoundKernel::of(Stepwise(recipe))?)
}

/// The image at `[height, width]`, bilinear and antialiased.
pub fn resize<T: Movable>(image: T, size: [usize; 2]) -> Result<T::Moved> {
    follow(Resize::new(Target::Both(size[0], size[1])), image)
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
