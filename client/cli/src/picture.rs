//! PNG files.

use anyhow::Result;

use crate::output::Output;

/// Writes sRGB pixels from 0 to 1, in row order.
pub async fn write(
    output: &Output,
    [width, height]: [u32; 2],
    pixels: impl Iterator<Item = [f32; 3]>,
) -> Result<()> {
    let bytes: Vec<u8> = pixels.flatten().map(|value| (value * 255.0).round() as u8).collect();
    output
        .write(move |file| {
            let mut encoder = png::Encoder::new(file, width, height);
            encoder.set_color(png::ColorType::Rgb);
            let mut writer = encoder.write_header()?;
            writer.write_image_data(&bytes)?;
            Ok(writer.finish()?)
        })
        .await
}

/// Linear light as sRGB.
pub fn srgb(linear: f32) -> f32 {
    if linear <= 0.003_130_8 { 12.92 * linear } else { 1.055 * linear.powf(1.0 / 2.4) - 0.055 }
}
