//! NumPy's archive of arrays.

use std::io::{BufWriter, Seek, Write};

use anyhow::Result;
use npyz::{AutoSerialize, DType, Serialize, WriteOptions, WriterBuilder};
use zip::{ZipWriter, write::SimpleFileOptions};

use super::{Table, Values};

impl Table {
    pub(super) fn write_npz(&self, file: impl Write + Seek) -> Result<()> {
        let mut archive = ZipWriter::new(file);
        for column in &self.columns {
            let shape = [column.row_count() as u64, column.width() as u64];
            let mut entry = Entry {
                archive: &mut archive,
                name: column.name,
                shape: &shape[..column.width().min(2)],
            };
            match &column.values {
                Values::Bool(values) => entry.numbers(values)?,
                Values::U32(values) => entry.numbers(values)?,
                Values::F32(values) => entry.numbers(values)?,
                Values::F64(values) => entry.numbers(values)?,
                Values::Text(values) => {
                    let longest =
                        values.iter().map(|text| text.chars().count()).fold(1, usize::max);
                    let dtype = DType::Plain(format!("<U{longest}").parse()?);
                    entry.write(dtype, values.iter().map(String::as_str))?;
                }
            }
        }
        if let Some(offsets) = &self.offsets {
            // NumPy will not take unsigned 64-bit counts everywhere that it takes signed ones.
            let mut entry =
                Entry { archive: &mut archive, name: "offsets", shape: &[offsets.len() as u64] };
            entry.numbers::<i64>(bytemuck::cast_slice(offsets))?;
        }
        archive.finish()?;
        Ok(())
    }
}

struct Entry<'a, W: Write + Seek> {
    archive: &'a mut ZipWriter<W>,
    name: &'a str,
    shape: &'a [u64],
}

impl<W: Write + Seek> Entry<'_, W> {
    fn numbers<T: AutoSerialize>(&mut self, values: &[T]) -> Result<()> {
        self.write(T::default_dtype(), values.iter())
    }

    fn write<'v, T: Serialize + ?Sized + 'v>(
        &mut self,
        dtype: DType,
        values: impl Iterator<Item = &'v T>,
    ) -> Result<()> {
        let options = SimpleFileOptions::default()
            .compression_method(zip::CompressionMethod::Stored)
            .large_file(true);
        self.archive.start_file(format!("{}.npy", self.name), options)?;
        let mut buffered = BufWriter::new(&mut *self.archive);
        let mut array = WriteOptions::<T>::new()
            .dtype(dtype)
            .shape(self.shape)
            .writer(&mut buffered)
            .begin_nd()?;
        for value in values {
            array.push(value)?;
        }
        array.finish()?;
        Ok(buffered.flush()?)
    }
}
