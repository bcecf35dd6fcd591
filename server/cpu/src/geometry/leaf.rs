//! How triangles are stored.

use fearless_simd::{f32x8, prelude::*};
use glam::Vec3A;

use crate::{simd::prefetch, tree::Child};

pub const TRIANGLE_WORDS: usize = 10;
/// The words that loading a leaf's rows as whole vectors may touch. As many follow the last leaf.
pub const WINDOW: usize = 96;
/// Marks the number of a face that lies in several leaves.
pub const IS_SPLIT: u32 = 1 << 27;
/// Keeps a face's number a normal float, since loads of the row before it run into it.
const NORMAL_FLOAT: u32 = 1 << 30;

/// Up to eight triangles, as ten rows of a word each: for each axis the three corners, and then the
/// face's number. Rows have no padding, so the lanes past `count` hold other numbers.
#[derive(Clone, Copy)]
pub struct Leaf<'a> {
    words: &'a [f32; WINDOW],
    pub count: usize,
}

impl<'a> Leaf<'a> {
    #[inline(always)]
    pub fn at(triangles: &'a [f32], child: Child) -> Self {
        let start = child.index() * TRIANGLE_WORDS;
        Self { words: &triangles[start..start + WINDOW].as_chunks().0[0], count: child.count() }
    }

    #[inline(always)]
    pub fn prefetch(triangles: &[f32], child: Child) {
        prefetch(triangles.as_ptr().wrapping_add(child.index() * TRIANGLE_WORDS), 6);
    }

    /// Writes one triangle of the leaf that takes all of `words`.
    #[inline]
    pub fn write(words: &mut [f32], lane: usize, corners: [Vec3A; 3], number: u32) {
        let count = words.len() / TRIANGLE_WORDS;
        for (corner, position) in corners.into_iter().enumerate() {
            for axis in 0..3 {
                words[(3 * axis + corner) * count + lane] = position[axis];
            }
        }
        words[9 * count + lane] = f32::from_bits(number | NORMAL_FLOAT);
    }

    /// A bit for each lane in use.
    #[inline(always)]
    pub fn lanes(self) -> u32 {
        (1 << self.count) - 1
    }

    /// The three corners of all triangles on one axis.
    #[inline(always)]
    pub fn rows<S: Simd>(self, simd: S, axis: u8) -> [f32x8<S>; 3] {
        let [a, b, c] = self.starts(axis);
        [
            f32x8::from_slice(simd, &self.words[a..a + 8]),
            f32x8::from_slice(simd, &self.words[b..b + 8]),
            f32x8::from_slice(simd, &self.words[c..c + 8]),
        ]
    }

    /// The three corners of one triangle on one axis.
    #[inline(always)]
    pub fn row(self, lane: usize, axis: u8) -> [f32; 3] {
        let ([a, b, c], lane) = (self.starts(axis), lane & 7);
        [self.words[a + lane], self.words[b + lane], self.words[c + lane]]
    }

    /// The masks here and in the callers spare the bounds checks.
    #[inline(always)]
    fn starts(self, axis: u8) -> [usize; 3] {
        let first = 3 * usize::from(axis & 3) * self.count;
        [first, first + self.count, first + 2 * self.count]
    }

    /// The face's number, with [`IS_SPLIT`].
    #[inline(always)]
    pub fn number(self, lane: usize) -> u32 {
        self.words[9 * self.count + (lane & 7)].to_bits() ^ NORMAL_FLOAT
    }

    #[inline(always)]
    pub fn primitive(self, lane: usize) -> u32 {
        self.number(lane) & !IS_SPLIT
    }

    #[inline(always)]
    pub fn is_split(self, lane: usize) -> bool {
        self.number(lane) & IS_SPLIT != 0
    }
}
