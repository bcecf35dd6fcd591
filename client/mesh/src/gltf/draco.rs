//! Decodes primitives of `KHR_draco_mesh_compression`.

use draco_core::{DataType, DecodeLimits, DecoderBuffer, ErrorKind, MeshDecoder};

use crate::budget::Budget;
use crate::error::{Result, cause};

/// About what the decoder's tables take.
const WORKING_BYTES_PER_FACE: u64 = 100;

pub(super) struct Decoded(draco_core::Mesh);

impl Decoded {
    pub fn new(compressed: &[u8], budget: &Budget) -> Result<Self> {
        let max_faces = budget.limit / WORKING_BYTES_PER_FACE;
        let limits = DecodeLimits::default()
            .with_max_faces(max_faces)
            .with_max_points(3 * max_faces)
            .with_max_decoded_bytes(budget.limit);
        let mut mesh = draco_core::Mesh::new();
        let mut buffer = DecoderBuffer::new(compressed).with_limits(limits);
        MeshDecoder::new().decode(&mut buffer, &mut mesh).map_err(|error| match error.kind() {
            ErrorKind::LimitExceeded => cause!("too much Draco data for the file's size: {error}"),
            _ => cause!("damaged Draco data: {error}"),
        })?;
        for attribute in (0..mesh.num_attributes()).map(|index| mesh.attribute(index)) {
            budget.spend(1, attribute.buffer().data().len())?;
        }
        Ok(Self(mesh))
    }

    pub fn vertex_count(&self) -> u64 {
        self.0.num_points() as u64
    }

    pub fn face_count(&self) -> u64 {
        self.0.num_faces() as u64
    }

    pub fn corners(&self) -> impl Iterator<Item = f64> {
        self.0.faces().as_flattened().iter().map(|corner| corner.0.into())
    }

    /// Whether integers stand for fractions is for the attribute's accessor to say.
    pub fn attribute<const N: usize>(&self, id: u32, normalized: bool) -> Result<Vec<[f64; N]>> {
        let attribute = (self.0.attribute_by_unique_id(id))
            .filter(|attribute| usize::from(attribute.num_components()) == N)
            .ok_or_else(|| cause!("the Draco data has no attribute {id} of {N} components"))?;
        let one: Option<f64> = match attribute.data_type() {
            _ if !normalized => None,
            DataType::Int8 => Some(i8::MAX.into()),
            DataType::Uint8 => Some(u8::MAX.into()),
            DataType::Int16 => Some(i16::MAX.into()),
            DataType::Uint16 => Some(u16::MAX.into()),
            _ => None,
        };
        let widen = |value: f32| one.map_or(value.into(), |one| (f64::from(value) / one).max(-1.0));
        let values = attribute.read_f32s(self.0.num_points(), N);
        Ok(values.as_chunks::<N>().0.iter().map(|element| element.map(widen)).collect())
    }
}
