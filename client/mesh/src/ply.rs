//! PLY, in ASCII and in binary of either byte order.

use ply_rs_bw::parser::{Parser, Reader};
use ply_rs_bw::ply::{
    ElementDef, Encoding, Header, Property, PropertyAccess, PropertyAccessResult, PropertyType,
};

use crate::error::{Error, Result, cause};
use crate::{Mesh, model, polygon, text};

const AXES: [&str; 3] = ["x", "y", "z"];
const CORNER_LISTS: [&str; 2] = ["vertex_indices", "vertex_index"];
const END_HEADER: &[u8] = b"end_header";

pub(crate) fn read(bytes: &[u8]) -> Result<Mesh> {
    // Only an ASCII file can have been through an editor that added a byte-order mark.
    let decoded = encoding_rs::Encoding::for_bom(bytes).map(|_| text::decode(bytes));
    let bytes = decoded.as_deref().map_or(bytes, str::as_bytes);
    let (header, header_lines, body) = split(bytes)?;
    if header.encoding == Encoding::Ascii {
        text::whole(&text::decode(bytes))?;
    }
    let mut elements = Elements::new(&header, body.len())?;
    match header.encoding {
        Encoding::Ascii => read_ascii(&header, header_lines, body, &mut elements)?,
        _ => read_binary(&header, body, &mut elements)?,
    }
    elements.into_mesh()
}

/// The header, how many lines it has, and the bytes after it.
fn split(bytes: &[u8]) -> Result<(Header, usize, &[u8])> {
    if !bytes.trim_ascii_start().starts_with(b"ply") {
        return Err(cause!("a PLY file begins with \"ply\"").at_line(1));
    }
    let starts_line = |at: usize| {
        matches!(bytes[..at].iter().rfind(|byte| !b" \t".contains(byte)), Some(b'\n' | b'\r'))
    };
    let is_end = |&at: &usize| bytes[at..].starts_with(END_HEADER) && starts_line(at);
    let Some(start) = (0..bytes.len()).find(is_end) else {
        text::whole(&text::decode(bytes))?;
        return Err(cause!("truncated in the header: there is no \"end_header\""));
    };
    let (head, mut body) = bytes.split_at(start + END_HEADER.len());
    while let [b' ' | b'\t', rest @ ..] = body {
        body = rest;
    }
    if let [b'\r', b'\n', rest @ ..] | [b'\r' | b'\n', rest @ ..] = body {
        body = rest;
    }

    let head = text::decode(head);
    let lines: Vec<_> = text::lines(&head).map(|(line, content)| (line, content.trim())).collect();
    let parser = Parser::<Row>::new();
    let mut clean = String::new();
    for &(line, content) in lines.iter().filter(|(_, content)| !content.is_empty()) {
        let plain = plain_header_line(content, line);
        if parser.read_header_line(&plain).is_err() {
            return Err(cause!("{content:?} is not a PLY header line").at_line(line));
        }
        clean.extend([&plain, "\n"]);
    }
    let header = parser.read_header(&mut Reader::new(clean.as_bytes()));
    Ok((header.map_err(|error| Error::new(error).at("header"))?, lines.len(), body))
}

/// Exporters give other properties types and names that PLY lacks, such as `int64` and `T(K)`.
/// Those are only skipped, so they become a type of the same size and an identifier.
fn plain_header_line(line: &str, number: usize) -> String {
    let mut words: Vec<_> = line.split_whitespace().collect();
    let name_at = match words[..] {
        ["property", "list", _, _, _, ..] => 4,
        ["property", kind, _, ..] if kind != "list" => 2,
        _ => return words.join(" "),
    };
    let name = words[name_at..].join("_");
    if AXES.contains(&&*name) || CORNER_LISTS.contains(&&*name) {
        return words.join(" ");
    }
    words[name_at - 1] = match words[name_at - 1] {
        "int64" | "uint64" => "double",
        "float16" | "half" => "ushort",
        "bool" => "uchar",
        kind => kind,
    };
    // Errors quote the name, and the line's number keeps it unique.
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    format!("{} _{number}_{name}", words[..name_at].join(" "))
}

/// A property's name as the header has it, to within punctuation.
fn given_name(name: &str) -> &str {
    name.splitn(3, '_').nth(2).filter(|_| name.starts_with('_')).unwrap_or(name)
}

/// What is kept of one element.
#[derive(Default)]
struct Row {
    position: [f64; 3],
    corners: Vec<f64>,
}

impl Row {
    fn set_scalar(&mut self, name: &str, value: f64) {
        if let Some(axis) = AXES.iter().position(|axis| *axis == name) {
            self.position[axis] = value;
        }
    }

    fn set_list(&mut self, name: &str, values: Vec<impl Into<f64>>) {
        if CORNER_LISTS.contains(&name) {
            self.corners = values.into_iter().map(Into::into).collect();
        }
    }

    /// The library's own ASCII reader rounds to f32, and refuses `nan` even in a normal.
    fn parse(line: &str, element: &ElementDef) -> Result<Self> {
        let mut words = line.split_whitespace();
        let mut row = Self::default();
        for (name, property) in &element.properties {
            let mut next = || {
                words.next().ok_or_else(|| cause!("{} is missing or cut short", given_name(name)))
            };
            let word = next()?;
            if let PropertyType::List(..) = property.data_type {
                let values = (0..text::count(word)?).map(|_| text::number(next()?));
                row.set_list(name, values.collect::<Result<_>>()?);
            } else if AXES.contains(&name.as_str()) {
                row.set_scalar(name, text::number(word)?);
            }
        }
        match words.next() {
            Some(word) => Err(cause!("{word:?} is a value more than the header declares")),
            None => Ok(row),
        }
    }
}

impl PropertyAccess for Row {
    fn new() -> Self {
        Self::default()
    }

    fn set_property(&mut self, name: &str, property: Property) -> PropertyAccessResult {
        match property {
            Property::Char(value) => self.set_scalar(name, value.into()),
            Property::UChar(value) => self.set_scalar(name, value.into()),
            Property::Short(value) => self.set_scalar(name, value.into()),
            Property::UShort(value) => self.set_scalar(name, value.into()),
            Property::Int(value) => self.set_scalar(name, value.into()),
            Property::UInt(value) => self.set_scalar(name, value.into()),
            Property::Float(value) => self.set_scalar(name, value.into()),
            Property::Double(value) => self.set_scalar(name, value),
            Property::ListChar(values) => self.set_list(name, values),
            Property::ListUChar(values) => self.set_list(name, values),
            Property::ListShort(values) => self.set_list(name, values),
            Property::ListUShort(values) => self.set_list(name, values),
            Property::ListInt(values) => self.set_list(name, values),
            Property::ListUInt(values) => self.set_list(name, values),
            Property::ListFloat(values) => self.set_list(name, values),
            Property::ListDouble(values) => self.set_list(name, values),
        }
        PropertyAccessResult::Set
    }
}

/// The vertices and polygons so far. Polygons are cut last, since they may come first.
#[derive(Default)]
struct Elements {
    vertex_count: usize,
    /// Strips beside faces are a second copy of the surface.
    has_faces: bool,
    vertices: Vec<[f64; 3]>,
    corners: Vec<u32>,
    corner_counts: Vec<usize>,
}

impl Elements {
    fn new(header: &Header, body_bytes: usize) -> Result<Self> {
        let mut elements = Self::default();
        let mut least_bytes = 0usize;
        for ElementDef { name, count, properties } in header.elements.values() {
            // A property takes at least a byte in every encoding.
            least_bytes = least_bytes.saturating_add(count.saturating_mul(properties.len().max(1)));
            if least_bytes > body_bytes {
                return Err(cause!(
                    "truncated: the header claims {count} of {name}, but {body_bytes} bytes follow"
                ));
            }
            let has = |name: &str, list: bool| {
                let is_list = |kind: &_| matches!(kind, &PropertyType::List(..));
                properties.get(name).is_some_and(|property| is_list(&property.data_type) == list)
            };
            if name == "vertex" {
                if let Some(axis) = AXES.iter().find(|axis| !has(axis, false)) {
                    return Err(cause!("vertices have no property {axis}").at("header"));
                }
                elements.vertex_count = *count;
            } else if (name == "face" || name == "tristrips")
                && *count > 0
                && !CORNER_LISTS.iter().any(|list| has(list, true))
            {
                return Err(cause!("the element {name} has no list vertex_indices").at("header"));
            } else if name == "face" {
                elements.has_faces = *count > 0;
            }
        }
        Ok(elements)
    }

    fn push(&mut self, element: &ElementDef, row: Row) -> Result<()> {
        if element.name == "vertex" {
            self.vertices.push(model::finite(row.position)?);
        } else if element.name == "face" {
            if row.corners.len() < 3 {
                return Err(cause!("a face needs 3 corners, not {}", row.corners.len()));
            }
            self.corner_counts.push(row.corners.len());
            for corner in row.corners {
                self.corners.push(model::vertex_number(corner, self.vertex_count)?);
            }
        } else if element.name == "tristrips" && !self.has_faces {
            self.push_strips(&row.corners)?;
        }
        Ok(())
    }

    /// Each strip ends at -1 or with the list. A triangle that repeats a vertex only joins strips.
    fn push_strips(&mut self, list: &[f64]) -> Result<()> {
        if list.ends_with(&[0.0; 4]) {
            return Err(text::unfinished("ends in"));
        }
        for strip in list.split(|&corner| corner == -1.0) {
            let number = |&corner| model::vertex_number(corner, self.vertex_count);
            let strip: Vec<_> = strip.iter().map(number).collect::<Result<_>>()?;
            for face in polygon::strip(&strip).filter(|[a, b, c]| a != b && b != c && c != a) {
                self.corners.extend(face);
                self.corner_counts.push(3);
            }
        }
        Ok(())
    }

    fn into_mesh(self) -> Result<Mesh> {
        let mut mesh = Mesh { vertices: self.vertices, ..Mesh::default() };
        let mut corners = &self.corners[..];
        for (face, count) in self.corner_counts.into_iter().enumerate() {
            let (polygon, rest) = corners.split_at(count);
            mesh.push_polygon(polygon).map_err(|error| error.at(format_args!("face {face}")))?;
            corners = rest;
        }
        Ok(mesh)
    }
}

fn read_ascii(
    header: &Header,
    header_lines: usize,
    body: &[u8],
    into: &mut Elements,
) -> Result<()> {
    let text = text::decode(body);
    let mut lines = text::lines(text::whole(&text)?)
        .filter(|(_, content)| !content.trim().is_empty())
        .map(|(line, content)| (header_lines + line, content));
    for element in header.elements.values() {
        for index in 0..element.count {
            let (line, content) = lines.next().ok_or_else(|| truncated(element, index))?;
            let pushed = Row::parse(content, element).and_then(|row| into.push(element, row));
            pushed.map_err(|error| error.at_line(line))?;
        }
    }
    match lines.next() {
        Some((line, _)) => {
            Err(cause!("there are more rows than the header declares").at_line(line))
        }
        None => Ok(()),
    }
}

fn read_binary(header: &Header, mut body: &[u8], into: &mut Elements) -> Result<()> {
    let parser = Parser::<Row>::new();
    for element in header.elements.values() {
        for index in 0..element.count {
            let row = match header.encoding {
                Encoding::BinaryBigEndian => parser.read_big_endian_element(&mut body, element),
                _ => parser.read_little_endian_element(&mut body, element),
            };
            if row.is_err() && body.is_empty() {
                return Err(truncated(element, index));
            }
            let pushed = row.map_err(Error::new).and_then(|row| into.push(element, row));
            pushed.map_err(|error| error.at(format_args!("{} {index}", element.name)))?;
        }
    }
    if body.iter().all(|byte| *byte == 0 || byte.is_ascii_whitespace()) {
        return Ok(());
    }
    Err(cause!("there are {} bytes more than the header declares", body.len()))
}

fn truncated(ElementDef { name, count, .. }: &ElementDef, index: usize) -> Error {
    cause!("truncated: the header claims {count}").at(format_args!("{name} {index}"))
}
