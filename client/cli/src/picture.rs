//! PNG files.

use anyhow::Result;

use crate::{output::Output, palette::Colour};

/// Writes pixels in row order.
pub async fn write(output: &Output, [width, height]: [u32; 2], pixels: Vec<Colour>) -> Result<()> {
    output
        .write(move |file| {
            let mut encoder = png::Encoder::new(file, width, height);
            encoder.set_color(png::ColorType::Rgb);
            let mut writer = encoder.write_header()?;
            writer.write_image_data(pixels.as_flattened())?;
            Ok(writer.finish()?)
        })
        .await
}

/// sRGB from 0 to 1 as bytes.
pub fn bytes(colour: [f32; 3]) -> Colour {
    colour.map(|value| (value * 255.0).round() as u8)
}

/// Linear light as sRGB.
pub fn srgb(linear: f32) -> f32 {
    if linear <= 0.003_130_8 { 12.92 * linear } else { 1.055 * linear.powf(1.0 / 2.4) - 0.055 }
}
