//! What a camera saw, and the files that it is written to.

use anyhow::Result;
use raycastd_client::Hits;

use crate::{map::Map, npy, output::Output, palette::Colour, picture};

const BACKGROUND: Colour = [23, 26, 31];
const NO_LABEL: i32 = -1;

/// The values and colours of the pixels that show the model, in row order.
pub struct Frame {
    pub values: Values,
    pub colours: Vec<Colour>,
}

pub enum Values {
    Normals(Vec<[f32; 3]>),
    Depths(Vec<f32>),
    /// The share of each point's hemisphere that is open.
    Openness(Vec<f32>),
    Labels(Vec<i32>),
}

impl Frame {
    /// `hits` needs its points only for a cloud.
    pub async fn save(self, hits: &Hits, [width, height]: [u32; 2], output: &Output) -> Result<()> {
        let (hit, shape) = (&hits.hit, [height, width]);
        match (output.extension, self.values) {
            ("png", _) => {
                picture::write(output, [width, height], spread(self.colours, hit, BACKGROUND)).await
            }
            ("npy", Values::Normals(normals)) => {
                let normals = spread(normals, hit, [0.0; 3]).into_flattened();
                npy::write(output, &[height, width, 3], normals).await
            }
            ("npy", Values::Depths(depths)) => {
                npy::write(output, &shape, spread(depths, hit, f32::INFINITY)).await
            }
            ("npy", Values::Openness(open)) => {
                npy::write(output, &shape, spread(open, hit, f32::NAN)).await
            }
            ("npy", Values::Labels(labels)) => {
                npy::write(output, &shape, spread(labels, hit, NO_LABEL)).await
            }
            (_, values) => {
                let layers = match values {
                    Values::Normals(normals) => (["normal_x", "normal_y", "normal_z"].into_iter())
                        .enumerate()
                        .map(|(axis, name)| (name, normals.iter().map(|one| one[axis]).collect()))
                        .collect(),
                    Values::Depths(depths) => vec![("depth", depths)],
                    Values::Openness(open) => vec![("ao", open)],
                    Values::Labels(labels) => {
                        vec![("label", labels.into_iter().map(|label| label as f32).collect())]
                    }
                };
                Map::cloud(seen(&hits.point.to_f64(), hit), layers, self.colours).save(output).await
            }
        }
    }
}

/// Of a value for each pixel, those of the pixels that show the model.
pub fn seen<T: Copy>(values: &[T], hit: &[bool]) -> Vec<T> {
    values.iter().zip(hit).filter_map(|(&value, &hit)| hit.then_some(value)).collect()
}

/// The inverse of [`seen`].
fn spread<T: Copy>(values: Vec<T>, hit: &[bool], background: T) -> Vec<T> {
    let mut values = values.into_iter();
    hit.iter().map(|&hit| hit.then(|| values.next()).flatten().unwrap_or(background)).collect()
}
