//! The sink that writes fields.

use std::ops::Range;

use bytemuck::Pod;
use glam::Vec3A;
use raycastd_model::{Field, NO_ID, Ray, Record};

use super::{column::read, plan::Plan, pose::Pose};
use crate::{
    exact::{ScaledRay, meet, nearest_weights, normal_of, point_at, uv_of},
    geometry::{Face, Hit},
    memory::Region,
    vector::unit,
};

/// What the walks found for a run of rays.
pub struct Answers<'a> {
    pub numbers: &'a Range<u64>,
    pub rays: &'a [Ray],
    pub hits: &'a [Hit],
    /// Each hit's position among the rays. Empty if each ray has one hit.
    pub owners: &'a [u32],
    /// Empty, or whether each point is inside.
    pub inside: &'a [bool],
    /// Empty, or each hit's point.
    pub points: &'a [[f32; 3]],
    /// The position of the first hit in the outputs.
    pub first: u64,
}

fn write<T: Pod>(output: &Region, first: u64, values: impl Iterator<Item = T>) {
    output.write(first, &values.collect::<Vec<_>>());
}

/// Writes a field that says yes or no. `first` is a multiple of 32.
fn write_flags((field, output): &(Field, Region), first: u64, flags: impl Iterator<Item = bool>) {
    let mut bytes: Vec<u8> = flags.map(|flag| u8::from(flag != (*field == Field::Clear))).collect();
    if *field == Field::Hit {
        let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &bit| word << 1 | u32::from(bit));
        return write(output, first / 32, bytes.chunks(32).map(word));
    }
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    output.write(first, &bytes);
}

/// The fields of a question whose answer is a number for each ray.
pub fn write_counts(plan: &Plan, first: u64, counts: &[u32]) {
    for output in &plan.outputs {
        match output.0 {
            Field::Count => output.1.write(first, counts),
            _ => write_flags(output, first, counts.iter().map(|&count| count != 0)),
        }
    }
}

/// The fields that describe the rays themselves.
pub fn write_rays(plan: &Plan, first: u64, rays: &[Ray]) {
    for (field, output) in &plan.outputs {
        match field {
            Field::Ray => output.write(first, rays),
            Field::Direction => write(output, first, rays.iter().map(|ray| ray.direction)),
            _ => write(output, first, rays.iter().map(|ray| ray.origin)),
        }
    }
}

impl<'a> Answers<'a> {
    /// With one hit for each ray.
    pub fn new(numbers: &'a Range<u64>, rays: &'a [Ray], hits: &'a [Hit], first: u64) -> Self {
        Self { numbers, rays, hits, owners: &[], inside: &[], points: &[], first }
    }

    /// Writes the fields that have an element for each hit.
    pub fn write(&self, plan: &Plan) {
        let (first, hits) = (self.first, || self.hits.iter());
        for entry @ (field, output) in &plan.outputs {
            match field {
                Field::Hit | Field::HitByte | Field::Clear => {
                    write_flags(entry, first, hits().map(|hit| !hit.is_miss()))
                }
                Field::T if self.inside.is_empty() => write(output, first, hits().map(|hit| hit.t)),
                Field::T => {
                    let signed = |(hit, &inside): (&Hit, _)| {
                        if inside && hit.t > 0.0 { -hit.t } else { hit.t }
                    };
                    write(output, first, hits().zip(self.inside).map(signed));
                }
                Field::Primitive => write(output, first, hits().map(|hit| hit.primitive)),
                Field::Instance => write(output, first, hits().map(|hit| hit.instance)),
                Field::Uv => {
                    write(output, first, hits().enumerate().map(|(index, _)| self.uv(plan, index)))
                }
                Field::Record => {
                    let record = |(index, &Hit { instance, primitive, .. })| Record {
                        uv: self.uv(plan, index),
                        instance,
                        primitive,
                    };
                    write(output, first, hits().enumerate().map(record));
                }
                Field::Point if !self.points.is_empty() => output.write(first, self.points),
                Field::Material => {
                    let material =
                        |hit: &Hit| if hit.is_miss() { NO_ID } else { plan.shape.material(hit) };
                    write(output, first, hits().map(material));
                }
                Field::Point => self.write_vectors(plan, output, Self::point),
                Field::Normal => self.write_vectors(plan, output, Self::normal),
                Field::Depth => self.write_depths(plan, output),
                Field::Label => {
                    let labels = plan.query.instance_values.as_ref();
                    let label = |hit: &Hit| {
                        labels.map_or(0u64, |labels| labels.data.element(hit.instance.into()))
                    };
                    write(output, first, hits().map(label));
                }
                // A page and paths write the fields of their rays.
                _ => {}
            }
        }
    }

    fn owner(&self, index: usize) -> usize {
        self.owners.get(index).map_or(index, |&owner| owner as usize)
    }

    #[inline(always)]
    fn uv(&self, plan: &Plan, index: usize) -> [f32; 2] {
        let hit = &self.hits[index];
        if !plan.query.question.is_about_points() || hit.is_miss() {
            return hit.uv;
        }
        uv_of(nearest_weights(&plan.shape.face(hit), self.rays[index].origin.into()))
    }

    /// Zero for a miss.
    fn write_vectors(
        &self,
        plan: &Plan,
        output: &Region,
        vector: impl Fn(&Plan, &Face, &Ray) -> Vec3A,
    ) {
        let value = |(index, hit): (usize, &Hit)| match hit.is_miss() {
            true => [0.0; 3],
            false => vector(plan, &plan.shape.face(hit), &self.rays[self.owner(index)]).to_array(),
        };
        write(output, self.first, self.hits.iter().enumerate().map(value));
    }

    fn point(plan: &Plan, face: &Face, ray: &Ray) -> Vec3A {
        let weights = match plan.query.question.is_about_points() {
            true => Some(nearest_weights(face, ray.origin.into())),
            false => {
                ScaledRay::new(ray).and_then(|ray| meet(face, &ray)).map(|meeting| meeting.weights)
            }
        };
        weights.map_or(Vec3A::ZERO, |weights| point_at(face, weights))
    }

    /// A face with no area is turned towards whoever found it.
    fn normal(plan: &Plan, face: &Face, ray: &Ray) -> Vec3A {
        normal_of(face).unwrap_or_else(|| match plan.query.question.is_about_points() {
            true => unit(Vec3A::from(ray.origin) - Self::point(plan, face, ray)) + 0.0,
            false => unit(-Vec3A::from(ray.direction)) + 0.0,
        })
    }

    /// The part of each hit's distance that lies along the z axis of its ray's camera.
    fn write_depths(&self, plan: &Plan, output: &Region) {
        let poses =
            plan.query.poses.as_ref().map_or(Vec::new(), |poses| read::<Pose>(poses, self.numbers));
        let depth = |(index, hit): (usize, &Hit)| {
            let ray = self.owner(index);
            let axis =
                poses.get(ray).map_or(Vec3A::Z, |[x, y, z]| unit(Vec3A::new(x[2], y[2], z[2])));
            if hit.is_miss() { hit.t } else { hit.t * axis.dot(self.rays[ray].direction.into()) }
        };
        write(output, self.first, self.hits.iter().enumerate().map(depth));
    }
}
