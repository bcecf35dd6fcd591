//! Decodes buffer views of `EXT_meshopt_compression` and `KHR_meshopt_compression`.

use meshoptimizer_rs::{Error, Limits, Workspace, codec};

use super::document::Meshopt;
use crate::budget::Budget;
use crate::error::{Result, cause};

pub(super) fn decode(view: &Meshopt, compressed: &[u8], budget: &Budget) -> Result<Vec<u8>> {
    let Meshopt { count, byte_stride: stride, ref mode, ref filter, .. } = *view;
    budget.spend(count as u64, stride)?;
    let filter = filter.as_deref().unwrap_or("NONE");
    // The budget is the only limit.
    let work = &mut Workspace::new(Limits { max_bytes: usize::MAX, max_work: u64::MAX });
    // The library's own call for a view refuses the newer bitstream of the KHR extension.
    let mut decode = || {
        let mut bytes = match &**mode {
            "ATTRIBUTES" => codec::decode_vertex_buffer(count, stride, compressed, work)?,
            "TRIANGLES" => codec::decode_index_buffer(count, stride, compressed, work)?,
            "INDICES" => codec::decode_index_sequence(count, stride, compressed, work)?,
            _ => return Err(Error::InvalidParameter),
        };
        match filter {
            "NONE" => {}
            "OCTAHEDRAL" => codec::decode_filter_oct(&mut bytes, count, stride, work)?,
            "QUATERNION" => codec::decode_filter_quat(&mut bytes, count, stride, work)?,
            "EXPONENTIAL" => codec::decode_filter_exp(&mut bytes, count, stride, work)?,
            _ => return Err(Error::InvalidParameter),
        }
        Ok(bytes)
    };
    decode().map_err(|error| cause!("damaged meshopt data (mode {mode}, filter {filter}): {error}"))
}
