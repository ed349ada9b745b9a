//! Vectors of bytes: 16 lanes anywhere, and 32 with AVX2. Those of the `wide` crate are no wider
//! than the build's baseline.

use bytemuck::{Pod, cast};
use wide::{u8x16, u16x8};

pub const MOST_LANES: usize = 32;

/// Work that can be done with vectors of either width. `run` must be inlined always.
pub trait Job {
    type Output;

    fn run<V: Vector>(self) -> Self::Output;
}

pub fn with_widest<J: Job>(job: J) -> J::Output {
    #[cfg(target_arch = "x86_64")]
    if headrace_engine::simd::Level::Avx2.is_allowed() {
        // SAFETY: the level that is allowed has this feature.
        return unsafe { avx2::run(job) };
    }
    job.run::<u8x16>()
}

/// A vector is made of one or two parts of 16 lanes.
pub trait Vector: Pod {
    const LANES: usize = size_of::<Self>();

    fn from_parts(part: impl Fn(usize) -> u8x16) -> Self;
    fn part(self, number: usize) -> u8x16;
    /// Moves each byte to the next lane, and puts `first` in the first.
    fn shift_in(self, first: u8) -> Self;
    /// Shifts each pair of bytes right by one bit.
    fn halve_pairs(self) -> Self;
    /// Takes lanes from `yes` where this is all ones, and from `no` where it is zero.
    fn select(self, yes: Self, no: Self) -> Self;

    fn add(self, other: Self) -> Self;
    fn and(self, other: Self) -> Self;
    fn or(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    fn min(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
    fn saturating_sub(self, other: Self) -> Self;
    fn equals(self, other: Self) -> Self;
    /// These two work within each part.
    fn interleave_low(self, other: Self) -> Self;
    fn interleave_high(self, other: Self) -> Self;

    #[inline(always)]
    fn splat(byte: u8) -> Self {
        Self::from_parts(|_| u8x16::splat(byte))
    }

    #[inline(always)]
    fn is_at_most(self, other: Self) -> Self {
        self.min(other).equals(self)
    }
}

macro_rules! methods {
    (|$a:ident, $b:ident| $($name:ident: $result:expr),* $(,)?) => {$(
        #[inline(always)]
        fn $name(self, $b: Self) -> Self {
            let $a = self;
            $result
        }
    )*};
}

impl Vector for u8x16 {
    #[inline(always)]
    fn from_parts(part: impl Fn(usize) -> u8x16) -> Self {
        part(0)
    }

    #[inline(always)]
    fn part(self, _: usize) -> u8x16 {
        self
    }

    #[inline(always)]
    fn shift_in(self, first: u8) -> Self {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has SSE2.
        let shifted = unsafe { std::arch::x86_64::_mm_slli_si128::<1>(cast(self)) };
        #[cfg(target_arch = "aarch64")]
        // SAFETY: every 64-bit Arm processor has NEON.
        let shifted = unsafe { std::arch::aarch64::vextq_u8::<15>(cast([0u8; 16]), cast(self)) };
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let shifted: [u8; 16] =
            std::array::from_fn(|lane| lane.checked_sub(1).map_or(0, |lane| self.to_array()[lane]));
        cast::<_, Self>(shifted) | cast::<_, Self>([u32::from(first).to_le(), 0, 0, 0])
    }

    #[inline(always)]
    fn halve_pairs(self) -> Self {
        cast(cast::<_, u16x8>(self) >> 1)
    }

    #[inline(always)]
    fn select(self, yes: Self, no: Self) -> Self {
        (self & yes) | (!self & no)
    }

    methods!(|a, b|
        add: a + b,
        and: a & b,
        or: a | b,
        xor: a ^ b,
        min: u8x16::min(a, b),
        max: u8x16::max(a, b),
        saturating_sub: u8x16::saturating_sub(a, b),
        equals: a.simd_eq(b),
        interleave_low: u8x16::interleave_low(a, b),
        interleave_high: u8x16::interleave_high(a, b),
    );
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use bytemuck::{Pod, Zeroable, cast};
    use wide::u8x16;

    use super::{Job, Vector};

    /// Only `run` lets other modules have one.
    #[derive(Clone, Copy)]
    #[repr(transparent)]
    struct Wide(__m256i);

    // SAFETY: it is 32 bytes, for which any bits are valid.
    unsafe impl Zeroable for Wide {}
    // SAFETY: as above.
    unsafe impl Pod for Wide {}

    #[target_feature(enable = "avx2")]
    pub fn run<J: Job>(job: J) -> J::Output {
        job.run::<Wide>()
    }

    macro_rules! avx2 {
        ($result:expr) => {
            // SAFETY: the type is used only within `run`.
            Wide(unsafe { $result })
        };
    }

    impl Vector for Wide {
        #[inline(always)]
        fn from_parts(part: impl Fn(usize) -> u8x16) -> Self {
            let (low, high) = (cast(part(0)), cast(part(1)));
            avx2!(_mm256_set_m128i(high, low))
        }

        #[inline(always)]
        fn part(self, number: usize) -> u8x16 {
            cast::<_, [u8x16; 2]>(self)[number]
        }

        #[inline(always)]
        fn shift_in(self, first: u8) -> Self {
            avx2!({
                let before = _mm256_permute2x128_si256::<2>(self.0, _mm256_set1_epi8(first as i8));
                _mm256_alignr_epi8::<15>(self.0, before)
            })
        }

        #[inline(always)]
        fn halve_pairs(self) -> Self {
            avx2!(_mm256_srli_epi16::<1>(self.0))
        }

        #[inline(always)]
        fn select(self, yes: Self, no: Self) -> Self {
            avx2!(_mm256_blendv_epi8(no.0, yes.0, self.0))
        }

        methods!(|a, b|
            add: avx2!(_mm256_add_epi8(a.0, b.0)),
            and: avx2!(_mm256_and_si256(a.0, b.0)),
            or: avx2!(_mm256_or_si256(a.0, b.0)),
            xor: avx2!(_mm256_xor_si256(a.0, b.0)),
            min: avx2!(_mm256_min_epu8(a.0, b.0)),
            max: avx2!(_mm256_max_epu8(a.0, b.0)),
            saturating_sub: avx2!(_mm256_subs_epu8(a.0, b.0)),
            equals: avx2!(_mm256_cmpeq_epi8(a.0, b.0)),
            interleave_low: avx2!(_mm256_unpacklo_epi8(a.0, b.0)),
            interleave_high: avx2!(_mm256_unpackhi_epi8(a.0, b.0)),
        );
    }
}
