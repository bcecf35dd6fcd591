//! NumPy's file of one array.

use anyhow::Result;
use npyz::{AutoSerialize, WriteOptions, WriterBuilder};

use crate::output::Output;

/// Writes values whose last index runs fastest.
pub async fn write<T: AutoSerialize + Send + 'static>(
    output: &Output,
    shape: &[u32],
    values: Vec<T>,
) -> Result<()> {
    let shape: Vec<u64> = shape.iter().map(|&side| side.into()).collect();
    output
        .write(move |file| {
            let mut array =
                WriteOptions::<T>::new().default_dtype().shape(&shape).writer(file).begin_nd()?;
            array.extend(values)?;
            Ok(array.finish()?)
        })
        .await
}
