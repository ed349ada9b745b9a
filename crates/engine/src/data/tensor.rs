//! Arrays: immutable, C-contiguous and cheap to clone.

use std::any::Any;
use std::fmt;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use smallvec::SmallVec;

use super::buffer::{ALIGNMENT, Buffer};
use crate::{DType, Error, ErrorKind, Origin, Result, Scalar, with_scalar};

pub type Shape = SmallVec<[usize; 4]>;

pub struct Tensor {
    dtype: DType,
    origin: Origin,
    shape: Shape,
    memory: Memory,
}

#[derive(Clone)]
enum Memory {
    /// Scalars need no allocation.
    Inline(u64),
    Shared {
        owner: Arc<Owner>,
        start: NonNull<u8>,
    },
}

enum Owner {
    Ours(Buffer),
    Foreign(#[expect(dead_code, reason = "keeps the memory alive")] Box<dyn Any + Send + Sync>),
}

// SAFETY: `start` points into memory that `owner` keeps alive, and that is only read while shared.
unsafe impl Send for Memory {}
// SAFETY: as for `Send`.
unsafe impl Sync for Memory {}

/// A shape as Python prints it.
pub fn shape_text<T: fmt::Display>(shape: impl IntoIterator<Item = T>) -> String {
    let dims: Vec<_> = shape.into_iter().map(|dim| dim.to_string()).collect();
    format!("({}{})", dims.join(", "), if dims.len() == 1 { "," } else { "" })
}

/// `Shape::from` and `clone` push one size after another, which shows on tiny arrays.
#[inline]
fn shape_of(sizes: &[usize]) -> Shape {
    match *sizes {
        [] => Shape::new(),
        [a] => Shape::from_buf_and_len([a, 0, 0, 0], 1),
        [a, b] => Shape::from_buf_and_len([a, b, 0, 0], 2),
        [a, b, c] => Shape::from_buf_and_len([a, b, c, 0], 3),
        _ => Shape::from_slice(sizes),
    }
}

impl Clone for Tensor {
    #[inline]
    fn clone(&self) -> Self {
        Self { shape: shape_of(&self.shape), memory: self.memory.clone(), ..*self }
    }
}

impl Tensor {
    #[inline]
    fn new(dtype: DType, shape: &[usize], memory: Memory) -> Self {
        Self { dtype, origin: Origin::Native, shape: shape_of(shape), memory }
    }

    /// The bytes that an array of this type and shape takes.
    #[inline]
    pub fn size_for(dtype: DType, shape: &[usize]) -> Result<usize> {
        shape.iter().try_fold(dtype.size(), |size, &dim| size.checked_mul(dim)).ok_or_else(|| {
            Error::new(ErrorKind::Memory, format!("shape {} is too large", shape_text(shape)))
        })
    }

    /// Makes an array by letting `fill` write every one of its bytes.
    pub fn build_bytes(
        dtype: DType,
        shape: &[usize],
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        let size = Self::size_for(dtype, shape)?;
        if shape.is_empty() {
            let mut word = 0;
            fill(&mut bytemuck::bytes_of_mut(&mut word)[..size])?;
            return Ok(Self::new(dtype, &[], Memory::Inline(word)));
        }
        let mut buffer = Buffer::new(size)?;
        fill(&mut buffer)?;
        Ok(Self::from_buffer(dtype, shape, buffer))
    }

    /// Makes an array by letting `fill` write every one of its items.
    pub fn build<T: Scalar>(
        shape: &[usize],
        fill: impl FnOnce(&mut [T]) -> Result<()>,
    ) -> Result<Self> {
        Self::build_bytes(T::DTYPE, shape, |bytes| fill(bytemuck::cast_slice_mut(bytes)))
    }

    /// # Panics
    /// If the buffer's size is not the array's.
    pub fn from_buffer(dtype: DType, shape: &[usize], buffer: Buffer) -> Self {
        assert_eq!(Self::size_for(dtype, shape).ok(), Some(buffer.len()));
        let memory = Memory::Shared { start: buffer.start(), owner: Arc::new(Owner::Ours(buffer)) };
        Self::new(dtype, shape, memory)
    }

    /// Copies `bytes`, which are in the machine's byte order.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Self> {
        if Self::size_for(dtype, shape)? != bytes.len() {
            let (found, shape) = (bytes.len(), shape_text(shape));
            return Err(Error::data(format!(
                "{found} bytes do not make a {dtype} array of shape {shape}"
            )));
        }
        Self::build_bytes(dtype, shape, |out| {
            out.copy_from_slice(bytes);
            Ok(())
        })
    }

    pub fn from_slice<T: Scalar>(shape: &[usize], items: &[T]) -> Result<Self> {
        Self::from_bytes(T::DTYPE, shape, bytemuck::cast_slice(items))
    }

    /// Takes over `items` without a copy, unless that would pin much spare capacity.
    pub fn from_vec<T: Scalar>(shape: &[usize], items: Vec<T>) -> Result<Self> {
        let fits = Self::size_for(T::DTYPE, shape)? == size_of_val(&items[..]);
        if !fits || shape.is_empty() || items.capacity() / 2 > items.len() {
            return Self::from_slice(shape, &items);
        }
        let start = NonNull::from(&items[..]).cast();
        // SAFETY: the size was just checked, and moving a `Vec` leaves its items where they are.
        Ok(unsafe { Self::from_foreign(T::DTYPE, shape, start, items) })
    }

    #[inline]
    pub fn scalar<T: Scalar>(item: T) -> Self {
        let mut word = 0;
        bytemuck::bytes_of_mut(&mut word)[..size_of::<T>()]
            .copy_from_slice(bytemuck::bytes_of(&item));
        Self::new(T::DTYPE, &[], Memory::Inline(word))
    }

    pub fn boolean(truth: bool) -> Self {
        Self { dtype: DType::Bool, ..Self::scalar(u8::from(truth)) }
    }

    /// Views memory that something else owns, without a copy.
    ///
    /// # Safety
    /// `start` must be aligned for `dtype`, and valid for reading the whole array for as long as
    /// `owner` lives.
    pub unsafe fn from_foreign(
        dtype: DType,
        shape: &[usize],
        start: NonNull<u8>,
        owner: impl Any + Send + Sync,
    ) -> Self {
        let owner = Arc::new(Owner::Foreign(Box::new(owner)));
        Self::new(dtype, shape, Memory::Shared { owner, start })
    }

    /// Views `bytes` without a copy if they are aligned, and copies them otherwise.
    pub fn from_shared(dtype: DType, shape: &[usize], bytes: bytes::Bytes) -> Result<Self> {
        let fits = Self::size_for(dtype, shape)? == bytes.len();
        if !fits || shape.is_empty() || bytes.as_ptr().align_offset(dtype.size()) != 0 {
            return Self::from_bytes(dtype, shape, &bytes);
        }
        let start = NonNull::from(&bytes[..]).cast();
        // SAFETY: size and alignment were just checked, and `Bytes` never moves its contents.
        Ok(unsafe { Self::from_foreign(dtype, shape, start, bytes) })
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// What the array stands for. Views and copies of its rows stand for the same.
    pub fn origin(&self) -> Origin {
        self.origin
    }

    #[inline]
    pub fn with_origin(self, origin: Origin) -> Self {
        Self { origin, ..self }
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of items.
    #[inline]
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        let size = self.count() * self.dtype.size();
        match &self.memory {
            Memory::Inline(word) => &bytemuck::bytes_of(word)[..size],
            // SAFETY: every constructor makes sure that `owner` holds `size` bytes from `start`.
            Memory::Shared { start, .. } => unsafe {
                std::slice::from_raw_parts(start.as_ptr(), size)
            },
        }
    }

    /// The items, if `T` is the type that stores them.
    pub fn items<T: Scalar>(&self) -> Result<&[T]> {
        if self.dtype == T::DTYPE || (self.dtype, T::DTYPE) == (DType::Bool, DType::U8) {
            return Ok(bytemuck::cast_slice(self.bytes()));
        }
        Err(Error::wrong_type(format!("expected {}, found {}", T::DTYPE, self.dtype)))
    }

    /// The items of an integer or bool array, widened.
    pub fn to_i64s(&self) -> Result<Vec<i64>> {
        if self.dtype.is_float() {
            return Err(Error::wrong_type(format!("expected integers, found {}", self.dtype)));
        }
        let widened: Option<_> = with_scalar!(self.dtype, T => {
            self.items::<T>()?.iter().map(num_traits::ToPrimitive::to_i64).collect()
        });
        widened.ok_or_else(|| Error::data("an integer is too large for int64"))
    }

    pub fn to_f64s(&self) -> Vec<f64> {
        with_scalar!(self.dtype, T => {
            let items: &[T] = bytemuck::cast_slice(self.bytes());
            items.iter().map(|item| num_traits::AsPrimitive::<f64>::as_(*item)).collect()
        })
    }

    /// The same bytes under another type and shape.
    pub fn view_as(&self, dtype: DType, shape: &[usize]) -> Result<Self> {
        let bytes = self.bytes();
        if Self::size_for(dtype, shape)? != bytes.len() {
            let (from, to) = (shape_text(self.shape()), shape_text(shape));
            return Err(Error::data(format!("cannot reshape an array of shape {from} into {to}")));
        }
        let is_inline = matches!(self.memory, Memory::Inline(_));
        if shape.is_empty() || is_inline || bytes.as_ptr().align_offset(dtype.size()) != 0 {
            return Ok(Self::from_bytes(dtype, shape, bytes)?.with_origin(self.origin));
        }
        Ok(Self::new(dtype, shape, self.memory.clone()).with_origin(self.origin))
    }

    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        self.view_as(self.dtype, shape)
    }

    /// Bytes per position of the first axis.
    #[inline]
    pub fn row_size(&self) -> usize {
        self.shape[1..].iter().product::<usize>() * self.dtype.size()
    }

    /// A view of part of the first axis.
    ///
    /// # Panics
    /// If the array has no such rows.
    pub fn rows(&self, rows: Range<usize>) -> Self {
        assert!(rows.start <= rows.end && rows.end <= self.shape[0]);
        let mut view = self.clone();
        view.shape[0] = rows.len();
        if let Memory::Shared { start, .. } = &mut view.memory {
            // SAFETY: the rows lie within the array, as asserted.
            *start = unsafe { start.add(rows.start * self.row_size()) };
        }
        view
    }

    /// One position of the first axis.
    ///
    /// # Panics
    /// If the array has no such row.
    #[inline]
    pub fn row(&self, row: usize) -> Self {
        if self.shape.len() == 1 {
            let (size, mut word) = (self.dtype.size(), 0);
            bytemuck::bytes_of_mut(&mut word)[..size]
                .copy_from_slice(&self.bytes()[row * size..][..size]);
            return Self::new(self.dtype, &[], Memory::Inline(word)).with_origin(self.origin);
        }
        assert!(row < self.shape[0]);
        let mut memory = self.memory.clone();
        if let Memory::Shared { start, .. } = &mut memory {
            // SAFETY: the row lies within the array, as asserted.
            *start = unsafe { start.add(row * self.row_size()) };
        }
        Self { shape: shape_of(&self.shape[1..]), memory, ..*self }
    }

    /// Copies the given positions of the first axis.
    pub fn gather(&self, rows: &[usize]) -> Result<Self> {
        fn copy<T: Scalar>(from: &[u8], rows: &[usize], to: &mut [u8]) {
            let from: &[T] = bytemuck::cast_slice(from);
            bytemuck::cast_slice_mut(to)
                .iter_mut()
                .zip(rows)
                .for_each(|(to, &row): (&mut T, _)| *to = from[row]);
        }
        let (from, size, mut shape) = (self.bytes(), self.row_size(), self.shape.clone());
        shape[0] = rows.len();
        let gathered = Self::build_bytes(self.dtype, &shape, |to| {
            if size == self.dtype.size() {
                with_scalar!(self.dtype, T => copy::<T>(from, rows, to));
            } else if size > 0 {
                const AHEAD: usize = 10;
                let load = |row: &usize| prefetch(&from[row * size..][..size.min(1024)]);
                rows.iter().take(AHEAD).for_each(load);
                for (index, (to, row)) in to.chunks_exact_mut(size).zip(rows).enumerate() {
                    rows.get(index + AHEAD).into_iter().for_each(load);
                    to.copy_from_slice(&from[row * size..][..size]);
                }
            }
            Ok(())
        });
        Ok(gathered?.with_origin(self.origin))
    }

    /// Whether the array is aligned, and nothing else can see or is pinned by its memory.
    #[inline]
    pub fn is_exclusive(&self) -> bool {
        let Memory::Shared { owner, start } = &self.memory else { return true };
        let Owner::Ours(buffer) = &**owner else { return false };
        Arc::strong_count(owner) == 1
            && start.align_offset(ALIGNMENT) == 0
            && self.bytes().len() * 2 >= buffer.len()
    }

    /// The array in memory of its own, copied only if it has to be.
    pub fn into_exclusive(self) -> Result<Self> {
        if self.is_exclusive() {
            return Ok(self);
        }
        Ok(Self::from_bytes(self.dtype, &self.shape, self.bytes())?.with_origin(self.origin))
    }

    /// The address of the first item, for handing the array to another runtime. It stays valid
    /// while this tensor lives, and may be written through only if no other tensor sees the same
    /// items. Scalars have none.
    pub fn address(&self) -> Option<NonNull<u8>> {
        match self.memory {
            Memory::Inline(_) => None,
            Memory::Shared { start, .. } => Some(start),
        }
    }
}

/// Starts loading `bytes` into the cache. Shuffled rows are in no order that the processor can guess.
/// They are read once, so they should not push other data out of the larger caches.
pub(super) fn prefetch(bytes: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    for byte in bytes.iter().step_by(64) {
        use std::arch::x86_64::{_MM_HINT_NTA, _mm_prefetch};
        // SAFETY: a prefetch has no effect but on timing.
        unsafe { _mm_prefetch::<_MM_HINT_NTA>(std::ptr::from_ref(byte).cast()) };
    }
    #[cfg(target_arch = "aarch64")]
    for byte in bytes.iter().step_by(64) {
        // SAFETY: as above.
        unsafe {
            std::arch::asm!(
                "prfm pldl1strm, [{}]",
                in(reg) std::ptr::from_ref(byte),
                options(nostack, readonly, preserves_flags),
            );
        }
    }
    _ = bytes;
}

/// Equal type, shape and bits.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        self.dtype == other.dtype && self.shape == other.shape && self.bytes() == other.bytes()
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.dtype, shape_text(self.shape()))?;
        if self.count() <= 16 {
            with_scalar!(self.dtype, T => write!(f, " {:?}", bytemuck::cast_slice::<_, T>(self.bytes())))?;
        }
        Ok(())
    }
}
