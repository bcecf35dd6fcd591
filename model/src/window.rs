//! Cutting a column down to what a part of a batch reads.

use std::ops::Range;

/// The elements of a column that a run of rays reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    /// Element ranges that, joined in order, form the smaller column. The second is empty unless
    /// the rays run past the column's end.
    pub parts: [Range<u64>; 2],
    /// The smaller column's `first_element`. Its `repeat` is unchanged.
    pub first_element: u64,
}

impl Window {
    /// The window that `rays` read of a column of `length` elements. A zero `repeat` means 1.
    pub fn new(length: u64, repeat: u64, first_element: u64, rays: Range<u64>) -> Self {
        if rays.is_empty() || length == 0 {
            return Self { parts: [0..0, 0..0], first_element };
        }
        let first = rays.start / repeat.max(1);
        let count = (rays.end - 1) / repeat.max(1) - first + 1;
        if count >= length {
            return Self { parts: [0..length, 0..0], first_element };
        }
        let start =
            (i128::from(first) - i128::from(first_element)).rem_euclid(length.into()) as u64;
        let before_end = count.min(length - start);
        Self { parts: [start..start + before_end, 0..count - before_end], first_element: first }
    }

    /// The number of elements in the smaller column.
    pub fn element_count(&self) -> u64 {
        self.parts.iter().map(|part| part.end - part.start).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn element(column: &[u64], repeat: u64, first_element: u64, ray: u64) -> u64 {
        let index = (ray / repeat) as i64 - first_element as i64;
        column[index.rem_euclid(column.len() as i64) as usize]
    }

    #[test]
    fn a_window_gives_each_ray_the_same_element() {
        for (length, repeat, first_element) in [(1, 1, 0), (7, 1, 0), (7, 3, 2), (5, 4, 30)] {
            let column: Vec<u64> = (0..length).collect();
            for rays in (0..40).flat_map(|start| (1..30).map(move |count| start..start + count)) {
                let window = Window::new(length, repeat, first_element, rays.clone());
                let cut: Vec<u64> = window.parts.iter().cloned().flatten().collect();
                assert_eq!(cut.len() as u64, window.element_count());
                for ray in rays {
                    assert_eq!(
                        element(&cut, repeat, window.first_element, ray),
                        element(&column, repeat, first_element, ray)
                    );
                }
            }
        }
    }
}
