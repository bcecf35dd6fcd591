//! The elements of a 3MF file's XML, whose data is all in attributes.

use std::borrow::Cow;

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use crate::error::{Error, Result, cause};
use crate::text;

pub(super) struct Element<'a> {
    /// Without its prefix.
    pub name: &'a str,
    attributes: Vec<(&'a str, Cow<'a, str>)>,
}

impl<'a> Element<'a> {
    fn new(tag: &'a BytesStart) -> Result<Self> {
        let mut attributes = Vec::new();
        // The check for repeated attributes takes quadratic time.
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute.map_err(invalid)?;
            let value = attribute.normalized_value(XmlVersion::Implicit1_0).map_err(invalid)?;
            attributes.push((attribute.key.into_inner(), value));
        }
        Ok(Self { name: tag.local_name().into_inner(), attributes })
    }

    pub fn attributes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.attributes.iter().map(|(key, value)| (*key, value.trim()))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.attributes().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    pub fn require(&self, name: &str) -> Result<&str> {
        self.get(name).ok_or_else(|| cause!("<{}> has no {name}", self.name))
    }
}

/// Calls `visit` on each element in turn, leaving out the elements of extensions and all that they
/// hold. Those have another prefix than the root. An error gets its line.
pub(super) fn each_element(
    bytes: &[u8],
    mut visit: impl FnMut(&Element) -> Result<()>,
) -> Result<()> {
    let text = text::decode(bytes);
    let text = text::whole(&text)?;
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let (mut depth, mut root_prefix) = (0usize, None);
    let mut walk = || loop {
        match reader.read_event().map_err(invalid)? {
            Event::Start(tag) => {
                let prefix = tag.name().prefix().map_or("", |prefix| prefix.into_inner());
                if prefix == root_prefix.get_or_insert_with(|| prefix.to_owned()) {
                    depth += 1;
                    visit(&Element::new(&tag)?)?;
                } else {
                    reader.read_to_end(tag.name()).map_err(invalid)?;
                }
            }
            Event::End(_) => depth = depth.saturating_sub(1),
            Event::Eof if depth > 0 => return Err(cause!("truncated: an element is not closed")),
            Event::Eof => return Ok(()),
            _ => {}
        }
    };
    walk().map_err(|error| {
        let before = &text.as_bytes()[..text.len().min(reader.buffer_position() as usize)];
        error.at_line(text::line_after(&String::from_utf8_lossy(before)))
    })
}

fn invalid(error: impl std::fmt::Display) -> Error {
    cause!("not valid XML: {error}")
}
