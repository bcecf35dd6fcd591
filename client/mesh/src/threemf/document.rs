//! The objects and the build that a 3MF file's model parts declare.

use std::collections::{BTreeSet, HashMap, HashSet};

use glam::DAffine3;

use super::package::Package;
use super::xml::Element;
use crate::budget::Budget;
use crate::error::{Result, cause};
use crate::material::Materials;
use crate::{Mesh, model, text};

/// Parts of the namespaces of extensions that are read, or that do not change the shape.
const HARMLESS_EXTENSIONS: [&str; 4] = ["/core/", "/production/", "/material/", "/trianglesets/"];

/// An object's part, and its id there.
pub(super) type ObjectId = (usize, usize);

/// An item of the build, or a component of an object.
pub(super) struct Reference {
    pub object: ObjectId,
    pub transform: DAffine3,
}

#[derive(Default)]
pub(super) struct Object {
    pub name: String,
    /// Its materials are numbers in [`Document::materials`].
    pub mesh: Mesh,
    pub components: Vec<Reference>,
    /// Whether its type is "other", which slicers give to volumes that only modify a print.
    pub is_hidden: bool,
    /// The `pid` and `pindex` of triangles that have none.
    property: [Option<usize>; 2],
}

#[derive(Default)]
pub(super) struct Document {
    pub objects: HashMap<ObjectId, Object>,
    pub build: Vec<Reference>,
    /// Every material that is declared, used or not.
    pub materials: Materials,
    /// The root's.
    unit: String,
}

impl Document {
    /// Reads the root part and every part that it leads to.
    pub fn read(package: &mut Package, budget: &Budget) -> Result<Self> {
        let mut document = Self::default();
        document.materials.number("");
        let root = package.root()?;
        let (mut pending, mut seen) = (vec![root], HashSet::new());
        while let Some(part) = pending.pop() {
            if seen.insert(part) {
                let (groups, group, object) = Default::default();
                let (document, pending) = (&mut document, &mut pending);
                let mut reader = PartReader {
                    document,
                    pending,
                    budget,
                    part,
                    is_root: part == root,
                    groups,
                    group,
                    object,
                };
                package.each_element(part, |package, element| reader.visit(package, element))?;
                reader.end_object();
            }
        }
        Ok(document)
    }
}

struct PartReader<'a> {
    document: &'a mut Document,
    /// Other parts that references lead to.
    pending: &'a mut Vec<usize>,
    budget: &'a Budget,
    part: usize,
    is_root: bool,
    /// The materials of each `<basematerials>`, by id.
    groups: HashMap<usize, Vec<u32>>,
    /// The latest group and object.
    group: usize,
    object: Option<(usize, Object)>,
}

impl PartReader<'_> {
    fn visit(&mut self, package: &Package, element: &Element) -> Result<()> {
        match element.name {
            "model" => self.check_model(element)?,
            "basematerials" => self.group = index(element.require("id")?)?,
            "base" => {
                let name = model::short_name(element.get("name").unwrap_or_default());
                let number = self.document.materials.number(name);
                self.groups.entry(self.group).or_default().push(number);
            }
            "object" => self.start_object(element)?,
            "vertex" => {
                let [x, y, z] = ["x", "y", "z"].map(|axis| element.require(axis));
                let position = text::position([x?, y?, z?].into_iter())?;
                self.object()?.mesh.vertices.push(position);
            }
            "triangle" => self.push_triangle(element)?,
            "component" => {
                let component = self.reference(package, element)?;
                self.object()?.components.push(component);
            }
            "item" if self.is_root => {
                let item = self.reference(package, element)?;
                self.document.build.push(item);
            }
            _ => {}
        }
        Ok(())
    }

    fn check_model(&mut self, model: &Element) -> Result<()> {
        let unit = model.get("unit").unwrap_or("millimeter");
        if self.is_root {
            self.document.unit = unit.to_owned();
        } else if unit != self.document.unit {
            return Err(cause!("its unit is {unit}, but the root's is {}", self.document.unit));
        }
        let attributes: HashMap<_, _> = model.attributes().collect();
        let required = model.get("requiredextensions").unwrap_or_default().split_whitespace();
        for prefix in required.collect::<BTreeSet<_>>() {
            let namespace = attributes.get(&*format!("xmlns:{prefix}")).unwrap_or(&prefix);
            if !HARMLESS_EXTENSIONS.iter().any(|known| namespace.contains(known)) {
                return Err(cause!(
                    "the extension {namespace} is not supported; export a plain mesh"
                ));
            }
        }
        Ok(())
    }

    fn start_object(&mut self, element: &Element) -> Result<()> {
        self.end_object();
        let id = index(element.require("id")?)?;
        if self.document.objects.contains_key(&(self.part, id)) {
            return Err(cause!("there are two objects with the id {id}"));
        }
        self.budget.spend(1, size_of::<Object>())?;
        let object = Object {
            name: model::short_name(element.get("name").unwrap_or_default()).to_owned(),
            is_hidden: element.get("type") == Some("other"),
            property: property(element, "pindex")?,
            ..Object::default()
        };
        self.object = Some((id, object));
        Ok(())
    }

    fn end_object(&mut self) {
        if let Some((id, object)) = self.object.take() {
            self.document.objects.insert((self.part, id), object);
        }
    }

    fn object(&mut self) -> Result<&mut Object> {
        Ok(&mut self.object.as_mut().ok_or_else(|| cause!("this element is in no <object>"))?.1)
    }

    fn push_triangle(&mut self, triangle: &Element) -> Result<()> {
        let default = self.object()?.property;
        let [group, place] = match property(triangle, "p1")? {
            [group, Some(place)] => [group.or(default[0]), Some(place)],
            [_, None] => default,
        };
        // Other groups hold colours and textures, which have no names.
        let material = match group.and_then(|group| self.groups.get(&group)).zip(place) {
            Some((group, place)) => *group
                .get(place)
                .ok_or_else(|| cause!("there is no material {place} among {}", group.len()))?,
            None => 0,
        };
        let mesh = &mut self.object()?.mesh;
        let corner = |name| {
            model::vertex_number(text::number(triangle.require(name)?)?, mesh.vertices.len())
        };
        mesh.push_polygon(&[corner("v1")?, corner("v2")?, corner("v3")?])?;
        mesh.materials.push(material);
        Ok(())
    }

    fn reference(&mut self, package: &Package, element: &Element) -> Result<Reference> {
        self.budget.spend(1, size_of::<Reference>())?;
        let path = element.attributes().find(|(key, _)| key.ends_with(":path"));
        let part = path.map_or(Ok(self.part), |(_, path)| package.find(path))?;
        self.pending.push(part);
        let transform = element.get("transform").filter(|numbers| !numbers.is_empty());
        let transform = transform.map_or(Ok(DAffine3::IDENTITY), matrix)?;
        Ok(Reference { object: (part, index(element.require("objectid")?)?), transform })
    }
}

fn index(word: &str) -> Result<usize> {
    word.parse().map_err(|_| cause!("{:?} is not an id or an index", text::excerpt(word)))
}

/// A group of properties, and a place in it.
fn property(element: &Element, place: &str) -> Result<[Option<usize>; 2]> {
    let get = |name| element.get(name).map(index).transpose();
    Ok([get("pid")?, get(place)?])
}

/// The images of the three axes, and then the translation.
fn matrix(words: &str) -> Result<DAffine3> {
    let numbers: Vec<_> = words.split_whitespace().map(text::number).collect::<Result<_>>()?;
    let wrong = |_| cause!("a transform needs 12 numbers, not {}", numbers.len());
    Ok(DAffine3::from_cols_array(numbers[..].try_into().map_err(wrong)?))
}
