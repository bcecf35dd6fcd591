//! NumPy arrays whose last axis holds the columns.

use npyz::{DType, NpyFile, TypeChar};

use super::columns::{Column, expected_widths, places_by_width};
use crate::error::{Error, Result, cause};

pub(super) fn read<const N: usize>(bytes: &[u8], columns: &[Column; N]) -> Result<Vec<[f64; N]>> {
    check_header(bytes).map_err(|error| error.at("header"))?;
    let mut data = bytes;
    let header = npyz::NpyHeader::from_reader(&mut data)
        .map_err(|error| cause!("truncated or not an NPY file: {error}").at("header"))?;
    let (shape, strides) = (header.shape().to_vec(), header.strides().to_vec());
    let width = shape.last().map_or(0, |&width| width as usize);
    let places = places_by_width(columns, width).ok_or_else(|| {
        cause!("the shape is {shape:?}, but its last axis must be {}", expected_widths(columns))
    })?;
    let values = values(NpyFile::with_header(header, data), data.len())?;

    // Rows come in C order over the leading axes, whichever order the file is stored in.
    let leading = shape.len() - 1;
    let row = |mut index: u64| {
        let mut first = 0;
        for (length, stride) in shape.iter().zip(&strides).take(leading).rev() {
            first += index % length * stride;
            index /= length;
        }
        let at = |place: usize| values[first as usize + place * strides[leading] as usize];
        std::array::from_fn(|i| places[i].map(at).or(columns[i].default).unwrap_or_default())
    };
    Ok((0..(values.len() / width) as u64).map(row).collect())
}

/// The library allocates whatever length a header claims, takes exponential time over nested
/// brackets, and multiplies the shape out unchecked.
fn check_header(bytes: &[u8]) -> Result<()> {
    let (length, rest) = match bytes.strip_prefix(b"\x93NUMPY") {
        Some(&[1, _, a, b, ref rest @ ..]) => (u32::from_le_bytes([a, b, 0, 0]), rest),
        Some(&[_, _, a, b, c, d, ref rest @ ..]) => (u32::from_le_bytes([a, b, c, d]), rest),
        _ => return Err(cause!("truncated or not an NPY file")),
    };
    let Some(header) = rest.get(..length as usize).map(String::from_utf8_lossy) else {
        return Err(cause!("truncated: it claims {length} bytes, but {} follow", rest.len()));
    };
    // A plain array has one dictionary and one shape.
    if header.matches(['{', '(', '[']).count() > 2 {
        return Err(cause!("structured arrays are not supported; save a plain array of numbers"));
    }
    let numbers = header.split(|c: char| !c.is_ascii_digit()).filter_map(|word| word.parse().ok());
    match numbers.filter(|&length| length > 0).try_fold(1, u64::checked_mul) {
        Some(_) => Ok(()),
        None => Err(cause!("the shape is too large")),
    }
}

fn values(file: NpyFile<&[u8]>, available: usize) -> Result<Vec<f64>> {
    let unsupported =
        cause!("the dtype {} is not float32, float64 or an integer", file.dtype().descr());
    let DType::Plain(dtype) = file.dtype() else { return Err(unsupported) };
    let size = dtype.size_field();
    let claimed = file.shape().iter().fold(size, |bytes, &length| bytes.saturating_mul(length));
    let convert = match (dtype.type_char(), size) {
        (TypeChar::Float, 4) => |file| widen::<f32>(file, f64::from),
        (TypeChar::Float, 8) => |file| widen::<f64>(file, f64::from),
        (TypeChar::Int, 1) => |file| widen::<i8>(file, f64::from),
        (TypeChar::Int, 2) => |file| widen::<i16>(file, f64::from),
        (TypeChar::Int, 4) => |file| widen::<i32>(file, f64::from),
        (TypeChar::Int, 8) => |file| widen::<i64>(file, |value| value as f64),
        (TypeChar::Uint, 1) => |file| widen::<u8>(file, f64::from),
        (TypeChar::Uint, 2) => |file| widen::<u16>(file, f64::from),
        (TypeChar::Uint, 4) => |file| widen::<u32>(file, f64::from),
        (TypeChar::Uint, 8) => |file| widen::<u64>(file, |value| value as f64),
        _ => return Err(unsupported),
    };
    if claimed > available as u64 {
        let shape = file.shape();
        return Err(cause!(
            "truncated: the shape {shape:?} takes {claimed} bytes, but {available} follow the header"
        ));
    }
    if claimed < available as u64 {
        let (shape, extra) = (file.shape(), available as u64 - claimed);
        return Err(cause!(
            "{extra} bytes follow the array of shape {shape:?}; save one array a file"
        ));
    }
    convert(file)
}

fn widen<T: npyz::Deserialize>(file: NpyFile<&[u8]>, to_f64: fn(T) -> f64) -> Result<Vec<f64>> {
    file.data().map_err(Error::new)?.map(|value| value.map(to_f64).map_err(Error::new)).collect()
}
