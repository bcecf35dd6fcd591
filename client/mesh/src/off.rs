//! Geomview's Object File Format, as text with a vertex or a face on each line.
//!
//! The `off-rs` crate rounds to f32, and refuses `COFF`, `NOFF` and the headers of ModelNet.

use crate::error::{Result, cause};
use crate::{Mesh, model, text};

pub(crate) fn read(bytes: &[u8]) -> Result<Mesh> {
    let text = text::decode(bytes);
    let mut rows = text::lines(text::whole(&text)?)
        .map(|(line, content)| (line, content.split('#').next().unwrap_or_default().trim()))
        .filter(|(_, content)| !content.is_empty());
    let [vertex_count, face_count] = header(&mut rows)?;
    let mut next = |element, index, count| {
        let truncated = || cause!("{element} {index}: truncated: the header claims {count}");
        rows.next().ok_or_else(truncated)
    };

    let mut mesh = Mesh::default();
    for index in 0..vertex_count {
        let (line, content) = next("vertex", index, vertex_count)?;
        let position = text::position(content.split_whitespace());
        mesh.vertices.push(position.map_err(|error| error.at_line(line))?);
    }
    for index in 0..face_count {
        let (line, content) = next("face", index, face_count)?;
        let pushed = corners(content, vertex_count).and_then(|face| mesh.push_polygon(&face));
        pushed.map_err(|error| error.at_line(line))?;
    }
    // Some writers list the edges next, each as two vertices.
    match rows.find(|(_, content)| content.split_whitespace().count() != 2) {
        Some((line, _)) => {
            Err(cause!("there are more rows than the header declares").at_line(line))
        }
        None => Ok(mesh),
    }
}

/// The counts of vertices and faces. They follow an optional keyword, on its line or the next, and
/// in ModelNet with no space between.
fn header<'a>(rows: &mut impl Iterator<Item = (usize, &'a str)>) -> Result<[usize; 2]> {
    let mut next = || rows.next().ok_or_else(|| cause!("truncated in the header"));
    let (mut line, mut counts) = next()?;
    if let Some((prefix, rest)) = counts.split_once("OFF") {
        // These letters announce normals, colours and texture coordinates after each position.
        if !prefix.chars().all(|letter| "NCST".contains(letter)) || rest.contains("BINARY") {
            let keyword = text::excerpt(counts);
            let cause = cause!("{keyword:?} is not supported, only OFF as text in 3 dimensions");
            return Err(cause.at_line(line));
        }
        (line, counts) = if rest.is_empty() { next()? } else { (line, rest) };
    }
    let numbers: Option<Vec<_>> = counts.split_whitespace().map(|word| word.parse().ok()).collect();
    match numbers.as_deref() {
        Some(&[vertices, faces] | &[vertices, faces, _]) => Ok([vertices, faces]),
        _ => {
            let found = text::excerpt(counts);
            Err(cause!("expected counts of vertices, faces and edges, not {found:?}").at_line(line))
        }
    }
}

/// A face is a count, that many vertex numbers, and up to four numbers of a colour.
fn corners(row: &str, vertex_count: usize) -> Result<Vec<u32>> {
    let words: Vec<_> = row.split_whitespace().collect();
    let (count, rest) = (text::count(words[0])?, &words[1..]);
    if count < 3 {
        return Err(cause!("a face needs 3 corners, not {count}"));
    }
    if !(count..=count.saturating_add(4)).contains(&rest.len()) {
        return Err(cause!("the face claims {count} corners, but {} numbers follow", rest.len()));
    }
    rest[..count]
        .iter()
        .map(|word| model::vertex_number(text::number(word)?, vertex_count))
        .collect()
}
