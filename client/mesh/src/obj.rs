//! Wavefront OBJ. tobj parses a copy of the file that holds only its vertices and faces.

use std::borrow::Cow;
use std::fmt::Write;

use crate::error::{Error, Result, cause};
use crate::material::Materials;
use crate::{Mesh, Model, model, text};

pub(crate) fn read(bytes: &[u8]) -> Result<Model> {
    let text = text::decode(bytes);
    let text = text::whole(&text)?;
    let outline = Outline::of(text)?;
    if outline.corner_counts.is_empty() {
        return Ok(Model::default());
    }
    let (vertices, corners) = outline.parse().map_err(|error| locate(text).unwrap_or(error))?;

    let mut mesh = Mesh { vertices, ..Mesh::default() };
    let mut corners = &corners[..];
    let mut counts = outline.corner_counts.iter();
    for (name, polygon_count) in &outline.objects {
        let first_face = mesh.faces.len();
        for &count in counts.by_ref().take(*polygon_count) {
            let (polygon, rest) = corners.split_at(count);
            let number = mesh.polygon_count() as usize;
            mesh.push_polygon(polygon).map_err(|error| {
                let mut faces = statements(text).filter(|statement| statement.keyword == "f");
                error.at_line(faces.nth(number).map_or(0, |face| face.line))
            })?;
            corners = rest;
        }
        mesh.name_faces(first_face, name);
    }
    let material = |&polygon: &u32| outline.polygon_materials[polygon as usize];
    mesh.materials = mesh.polygons.iter().map(material).collect();
    Ok(Model::with_materials(mesh, outline.materials))
}

/// A line and its continuations, without comments.
struct Statement<'a> {
    line: usize,
    keyword: &'a str,
    arguments: Cow<'a, str>,
}

fn statements(text: &str) -> impl Iterator<Item = Statement<'_>> {
    fn before<'a>(line: &'a str, comment: &str) -> &'a str {
        line.split_once(comment).map_or(line, |(code, _)| code).trim()
    }
    let mut lines = text::lines(text);
    std::iter::from_fn(move || {
        let (line, content) = lines.next()?;
        // Files that were joined have a byte-order mark in the middle.
        let content = content.trim_start_matches('\u{feff}').trim();
        let end = content.find(|c: char| c.is_whitespace() || c == '#').unwrap_or(content.len());
        let (keyword, rest) = content.split_at(end);
        // Names and paths may hold a `#` or end in a backslash.
        let has_name = matches!(keyword, "o" | "g" | "mtllib" | "usemtl" | "//");
        let mut arguments = Cow::from(before(rest, if has_name { " #" } else { "#" }));
        let continuation = if has_name { " \\" } else { "\\" };
        while arguments.ends_with(continuation) {
            let joined = arguments.to_mut();
            joined.pop();
            joined.truncate(joined.trim_end().len());
            joined.push(' ');
            joined.push_str(lines.next().map_or("", |(_, next)| before(next, "#")));
        }
        Some(Statement { line, keyword, arguments })
    })
}

/// What tobj is shown of a file, and what it would lose.
#[derive(Default)]
struct Outline {
    /// The `v` and `f` statements, one a line.
    geometry: String,
    vertex_count: usize,
    corner_counts: Vec<usize>,
    /// Each run of polygons: its name and its length.
    objects: Vec<(String, usize)>,
    materials: Materials,
    polygon_materials: Vec<u32>,
}

impl Outline {
    fn of(text: &str) -> Result<Self> {
        let mut outline = Self::default();
        let (mut object, mut group) = (Cow::from(""), Cow::from(""));
        // A material gets its number from the first face that uses it.
        let (mut material, mut number) = (Cow::from(""), None);
        for Statement { line, keyword, arguments } in statements(text) {
            match keyword {
                "o" => (object, group) = (arguments, "".into()),
                "g" => group = arguments,
                "usemtl" => (material, number) = (arguments, None),
                "v" => {
                    outline.push(keyword, arguments.split_whitespace().take(3));
                    outline.vertex_count += 1;
                }
                "f" => {
                    let count = outline.push(keyword, arguments.split_whitespace());
                    if count < 3 {
                        return Err(cause!("a face needs 3 corners, not {count}").at_line(line));
                    }
                    outline.corner_counts.push(count);
                    let first_use = || outline.materials.number(model::short_name(&material));
                    outline.polygon_materials.push(*number.get_or_insert_with(first_use));
                    let name = if group.is_empty() { &object } else { &group };
                    let name = model::short_name(name);
                    match outline.objects.last_mut() {
                        Some((last, length)) if last == name => *length += 1,
                        _ => outline.objects.push((name.to_string(), 1)),
                    }
                }
                _ => check_ignorable(keyword).map_err(|error| error.at_line(line))?,
            }
        }
        Ok(outline)
    }

    /// Adds a statement, and returns how many words follow its keyword.
    fn push<'a>(&mut self, keyword: &str, words: impl Iterator<Item = &'a str>) -> usize {
        self.geometry.push_str(keyword);
        let mut count = 0;
        for word in words {
            self.geometry.push(' ');
            self.geometry.push_str(word);
            count += 1;
        }
        self.geometry.push('\n');
        count
    }

    /// The vertices, and the corners of all the polygons.
    fn parse(&self) -> Result<(Vec<[f64; 3]>, Vec<u32>)> {
        // tobj numbers vertices by first use. A leading face that uses them all, in order, makes
        // its numbers the file's.
        let mut roll_call = String::from("f");
        for vertex in 1..=self.vertex_count {
            write!(roll_call, " {vertex}").map_err(Error::new)?;
        }
        roll_call.push('\n');
        let mut input = std::io::Read::chain(roll_call.as_bytes(), self.geometry.as_bytes());
        let no_materials = |_: &_| Err(tobj::LoadError::OpenFileFailed);
        let (mut models, _) = tobj::load_obj_buf(&mut input, &Default::default(), no_materials)
            .map_err(Error::new)?;
        let mut mesh = models.pop().map(|model| model.mesh).unwrap_or_default();
        let vertices = mesh.positions.as_chunks().0.iter().copied().map(model::finite);
        Ok((vertices.collect::<Result<_>>()?, mesh.indices.split_off(self.vertex_count)))
    }
}

/// Exporters add keywords of their own, so unknown ones are skipped. What may have been geometry is
/// not: one lost vertex would renumber all that follow.
fn check_ignorable(keyword: &str) -> Result<()> {
    let is_numeric = |c: char| c.is_ascii_digit() || "+-.,;".contains(c);
    let glued = keyword.strip_prefix(['v', 'f']).is_some_and(|rest| rest.starts_with(is_numeric));
    let wrapped =
        keyword.trim_start_matches(['-', '+', '.']).starts_with(|c: char| c.is_ascii_digit());
    let is_garbled = |c: char| c.is_control() || c == char::REPLACEMENT_CHARACTER;
    if keyword == "surf" {
        Err(cause!("free-form surfaces are not supported; export them as a polygon mesh"))
    } else if glued || wrapped || keyword.contains(is_garbled) || matches!(keyword, "V" | "F") {
        Err(cause!(
            "damaged or not OBJ: a statement cannot begin with {:?}",
            text::excerpt(keyword)
        ))
    } else {
        Ok(())
    }
}

/// Finds the first statement that is at fault, since tobj's errors name no line.
fn locate(text: &str) -> Option<Error> {
    let total = statements(text).filter(|statement| statement.keyword == "v").count();
    let mut so_far = 0;
    statements(text).find_map(|Statement { line, keyword, arguments }| {
        let mut words = arguments.split_whitespace();
        let error = match keyword {
            "v" => {
                so_far += 1;
                text::position(words).err()
            }
            "f" => words.find_map(|corner| check_corner(corner, so_far, total).err()),
            _ => None,
        };
        error.map(|error| error.at_line(line))
    })
}

fn check_corner(corner: &str, so_far: usize, total: usize) -> Result<()> {
    let parts: Vec<_> = corner.split('/').collect();
    let is_index = |part: &&str| part.is_empty() || part.parse::<isize>().is_ok();
    let vertex = parts[0].parse::<isize>().ok();
    let Some(vertex) = vertex.filter(|_| parts.len() <= 3 && parts.iter().all(is_index)) else {
        return Err(cause!("{corner:?} is not a corner such as 1, 1/2, 1//3 or 1/2/3"));
    };
    let available = if vertex < 0 { so_far } else { total };
    if (1..=available).contains(&vertex.unsigned_abs()) {
        return Ok(());
    }
    Err(cause!("there is no vertex {vertex} among {available}, which count from 1"))
}
