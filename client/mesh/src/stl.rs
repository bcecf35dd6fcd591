//! STL, binary and ASCII. Each facet has its own three vertices, as in the file.

use crate::error::{Result, cause};
use crate::{Mesh, model, text};

/// An 80-byte comment and a u32 count of facets.
const HEADER_BYTES: usize = 84;
/// A normal and three corners of 3 x f32, and a u16.
const FACET_BYTES: usize = 50;

pub(crate) fn read(bytes: &[u8]) -> Result<Mesh> {
    let binary = bytes
        .split_first_chunk::<HEADER_BYTES>()
        .map(|(&[.., a, b, c, d], facets)| (u32::from_le_bytes([a, b, c, d]) as usize, facets));
    // A binary file may begin with "solid" too, but it has the right length, or zero bytes and no
    // facet in words.
    if binary.is_none_or(|(count, facets)| facets.len() != count * FACET_BYTES) {
        let text = text::decode(bytes);
        if !text.trim_end_matches('\0').contains('\0') || text.contains("endloop") {
            return read_ascii(text::whole(&text)?);
        }
    }
    let (count, facets) = binary.ok_or_else(|| cause!("truncated in the 84-byte header"))?;
    let (facets, _) = facets.as_chunks::<FACET_BYTES>();
    let is_padding =
        |extra: &[[u8; FACET_BYTES]]| extra.as_flattened().iter().all(|&byte| byte == 0);
    if !facets.get(count..).is_some_and(is_padding) {
        let (held, end) = (facets.len(), bytes.len());
        let cause = cause!(
            "truncated or damaged: the header claims {count} facets, but the file holds {held}"
        );
        return Err(cause.at(format_args!("byte {end}")));
    }
    let written = facets[..count].iter().rposition(|facet| *facet != [0; FACET_BYTES]);
    let written = written.map_or(0, |last| last + 1);
    if written < count {
        return Err(text::unfinished("ends in").at(format_args!("facet {written}")));
    }

    let mut vertices = Vec::with_capacity(3 * count);
    for (number, facet) in facets[..count].iter().enumerate() {
        for corner in facet[12..48].as_chunks::<4>().0.as_chunks::<3>().0 {
            let vertex = model::finite(corner.map(|bytes| f32::from_le_bytes(bytes).into()));
            vertices.push(vertex.map_err(|error| error.at(format_args!("facet {number}")))?);
        }
    }
    Ok(Mesh::new(vertices, (0..count as u32).map(|i| [3 * i, 3 * i + 1, 3 * i + 2]).collect()))
}

fn read_ascii(text: &str) -> Result<Mesh> {
    let mut reader = AsciiReader::default();
    let mut last_line = 0;
    for (line, content) in text::lines(text) {
        reader.line(content.trim()).map_err(|error| error.at_line(line))?;
        last_line = line;
    }
    if reader.solid.is_some() || !reader.corners.is_empty() {
        return Err(cause!("truncated: there is no \"endsolid\"").at_line(last_line));
    }
    Ok(reader.mesh)
}

#[derive(Default)]
struct AsciiReader<'a> {
    mesh: Mesh,
    /// The open solid's name and first face.
    solid: Option<(&'a str, usize)>,
    /// The corners of the open loop.
    corners: Vec<u32>,
}

impl<'a> AsciiReader<'a> {
    /// A line may hold several statements.
    fn line(&mut self, line: &'a str) -> Result<()> {
        let mut words = line.split_whitespace();
        let mut is_first = true;
        while let Some(keyword) = words.next() {
            let is = |name: &str| keyword.eq_ignore_ascii_case(name);
            let quoted = || text::excerpt(keyword);
            if is("solid") && is_first {
                self.end_solid();
                self.solid = Some((line[keyword.len()..].trim(), self.mesh.faces.len()));
                break;
            } else if self.solid.is_none() {
                return Err(cause!("expected \"solid\", not {:?}", quoted()));
            } else if is("vertex") {
                self.corners.push(self.mesh.vertices.len() as u32);
                self.mesh.vertices.push(text::position(&mut words)?);
            } else if is("endloop") {
                if self.corners.len() < 3 {
                    return Err(cause!("a facet needs 3 vertices, not {}", self.corners.len()));
                }
                self.mesh.push_polygon(&self.corners)?;
                self.corners.clear();
            } else if !self.corners.is_empty() {
                return Err(cause!("expected \"vertex\" or \"endloop\", not {:?}", quoted()));
            } else if is("endsolid") || is("end") {
                self.end_solid();
                break;
            } else if is("facet") || is("color") {
                // A normal is not used, so it may be missing or in any spelling of NaN.
                words.find(|word| word.eq_ignore_ascii_case("outer"));
            } else if !["outer", "loop", "endfacet"].into_iter().any(is) {
                return Err(cause!("{:?} is not an STL keyword", quoted()));
            }
            is_first = false;
        }
        Ok(())
    }

    fn end_solid(&mut self) {
        if let Some((name, first_face)) = self.solid.take() {
            self.mesh.name_faces(first_face, name);
        }
    }
}
