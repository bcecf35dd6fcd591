//! `raycast cast`.

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args, ValueEnum};
use raycastd_client::{Field, Hits, NO_ID, Points, Rays};
use raycastd_mesh::{Model, Ray};
use serde_json::json;

use crate::{
    inside::Rule,
    model::{self, Uploaded},
    output::Output,
    parse::Misuse,
    report::{Report, progress},
    server::Server,
    table::{Table, Values, XYZ},
};

/// Cast a file of rays at a model, or ask about a file of points
#[derive(Args)]
#[command(
    group(ArgGroup::new("batch").required(true)),
    after_help = "Examples:
  raycast cast part.stl --rays rays.csv
  raycast cast site.glb --rays rays.npy --query all --fields t,object -o hits.npz
  raycast cast part.stl --points probes.csv --query signed-distance -o distances.csv"
)]
pub struct Cast {
    /// An OBJ, PLY, STL, OFF, 3MF or glTF file
    mesh: PathBuf,
    /// NPY or CSV with 6 columns (origin, direction) or 8 (origin, t_min, direction, t_max), or
    /// CSV with the header ox oy oz dx dy dz and optionally t_min t_max
    #[arg(long, value_name = "FILE", group = "batch")]
    rays: Option<PathBuf>,
    /// NPY or CSV with 3 columns, or CSV with the header x y z
    #[arg(long, value_name = "FILE", group = "batch")]
    points: Option<PathBuf>,
    /// What to ask
    #[arg(long, default_value = "closest")]
    query: Query,
    /// The results of closest and all, joined by commas [default: all but polygon and object]
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    fields: Vec<Name>,
    /// What counts as inside, for contains and signed-distance [default: parity]
    #[arg(long)]
    rule: Option<Rule>,
    /// An .npz or .csv file [default: CSV on standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Query {
    /// Each ray's nearest hit, or each point's nearest surface point
    Closest,
    /// Whether each ray hits anything
    Any,
    /// How often each ray crosses the surface
    Count,
    /// Every hit of every ray
    All,
    /// Whether each point is inside
    Contains,
    /// Each point's distance to the surface, negative inside
    SignedDistance,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum Name {
    Hit,
    T,
    Primitive,
    Instance,
    Uv,
    Normal,
    Point,
    Polygon,
    Object,
}

impl Name {
    fn needs(self) -> &'static [Field] {
        match self {
            Self::Hit => &[Field::Hit],
            Self::T => &[Field::T],
            Self::Primitive => &[Field::Primitive],
            Self::Instance => &[Field::Instance],
            Self::Uv => &[Field::Uv],
            Self::Normal => &[Field::Normal],
            Self::Point => &[Field::Point],
            Self::Polygon | Self::Object => &[Field::Instance, Field::Primitive],
        }
    }
}

enum Batch {
    Rays(Rays<'static>),
    Points(Points<'static>),
}

impl Cast {
    pub async fn run(self, server: &Server, json: bool) -> Result<()> {
        let inputs = [&self.mesh, self.batch_file()];
        let output = self.output.as_deref().map(|path| Output::new(path, &["npz", "csv"], &inputs));
        let output = output.transpose()?;
        self.check_query()?;
        let names = self.names()?;
        let (batch, count) = self.batch().await?;
        let model = Uploaded::new(server, &self.mesh).await?;
        let started = Instant::now();
        let table = self.ask(&model, &batch, &names).await?;
        let seconds = started.elapsed().as_secs_f64();
        let file = model.close().await?;
        if self.asks_inside() {
            self.rule.unwrap_or_default().warn(file, &self.mesh).await?;
        }

        let Some(output) = output else { return table.print(json).await };
        let (path, rows) = (output.path.display().to_string(), table.row_count());
        table.save(&output).await?;
        let noun = if self.rays.is_some() { "rays" } else { "points" };
        let text = format!("wrote {path}: {rows} rows for {count} {noun}");
        Report {
            text,
            json: json!({ "output": path, noun: count, "rows": rows, "seconds": seconds }),
        }
        .print(json)
    }

    fn batch_file(&self) -> &Path {
        self.points.as_deref().or(self.rays.as_deref()).expect("clap requires one of them")
    }

    fn asks_inside(&self) -> bool {
        matches!(self.query, Query::Contains | Query::SignedDistance)
    }

    fn check_query(&self) -> Result<(), Misuse> {
        let message = match self.query {
            Query::Any | Query::Count | Query::All if self.rays.is_none() => {
                "--query any, count and all need --rays, not --points"
            }
            Query::Contains | Query::SignedDistance if self.points.is_none() => {
                "--query contains and signed-distance need --points, not --rays"
            }
            _ if self.rule.is_some() && !self.asks_inside() => {
                "--rule is for --query contains or signed-distance"
            }
            _ => return Ok(()),
        };
        Err(Misuse(message.into()))
    }

    fn names(&self) -> Result<Vec<Name>> {
        let has_fields = matches!(self.query, Query::Closest | Query::All);
        ensure!(
            has_fields || self.fields.is_empty(),
            Misuse("--fields is for --query closest or all".into())
        );
        let mut names = self.fields.clone();
        if names.is_empty() {
            names.extend(Name::value_variants().iter().filter(|&&name| name < Name::Polygon));
        }
        names.retain(|&name| name != Name::Hit || self.query != Query::All);
        ensure!(
            !names.is_empty(),
            Misuse("--query all lists only hits, so it has no field hit".into())
        );
        names.sort();
        names.dedup();
        Ok(names)
    }

    async fn batch(&self) -> Result<(Batch, usize)> {
        if let Some(path) = &self.points {
            let points = model::read(path, raycastd_mesh::read_points).await?;
            let count = points.len();
            let points = Points::new(points).rule(self.rule.unwrap_or_default().into());
            return Ok((Batch::Points(points), count));
        }
        let rays = model::read(self.batch_file(), raycastd_mesh::read_rays).await?;
        let vectors = |part: fn(&Ray) -> [f64; 3]| rays.iter().map(part).collect::<Vec<_>>();
        let limits = |part: fn(&Ray) -> f32| rays.iter().map(part).collect::<Vec<_>>();
        let batch = Rays::new(vectors(|ray| ray.origin), vectors(|ray| ray.direction))
            .t_min(limits(|ray| ray.t_min as f32))
            .t_max(limits(|ray| ray.t_max as f32));
        Ok((Batch::Rays(batch), rays.len()))
    }

    async fn ask(&self, model: &Uploaded, batch: &Batch, names: &[Name]) -> Result<Table> {
        let (geometry, bar) = (model.geometry(), progress("casting"));
        let fields: Vec<Field> = names.iter().flat_map(|name| name.needs()).copied().collect();
        let single = |name, values| {
            let mut table = Table::default();
            table.push(name, &[], values);
            Ok(table)
        };
        let hits = match (batch, self.query) {
            (Batch::Rays(rays), Query::Closest) => geometry.closest(rays, &fields),
            (Batch::Rays(rays), Query::All) => geometry.all_hits(rays, &fields),
            (Batch::Points(points), Query::Closest) => geometry.closest_point(points, &fields),
            (Batch::Rays(rays), Query::Any) => {
                return single("hit", Values::Bool(geometry.occluded(rays).progress(bar).await?));
            }
            (Batch::Rays(rays), Query::Count) => {
                return single("count", Values::U32(geometry.count(rays).progress(bar).await?));
            }
            (Batch::Points(points), Query::Contains) => {
                let inside = geometry.contains(points).progress(bar).await?;
                return single("contains", Values::Bool(inside));
            }
            (Batch::Points(points), Query::SignedDistance) => {
                let distances = geometry.signed_distance(points).progress(bar).await?;
                return single("signed_distance", Values::F32(distances));
            }
            _ => unreachable!("check_query refuses the others"),
        };
        Ok(tabulate(hits.progress(bar).await?, names, &model.file))
    }
}

fn tabulate(mut hits: Hits, names: &[Name], file: &Model) -> Table {
    use std::mem::take;

    let faces = hits.instance.iter().zip(&hits.primitive).map(|(&instance, &primitive)| {
        let instance = file.instances.get(instance as usize)?;
        Some((instance, &file.meshes[instance.mesh], primitive))
    });
    let mut table = Table::default();
    for name in names {
        match name {
            Name::Hit => table.push("hit", &[], Values::Bool(take(&mut hits.hit))),
            Name::T => table.push("t", &[], Values::F32(take(&mut hits.t))),
            Name::Primitive => table.push("primitive", &[], Values::U32(hits.primitive.clone())),
            Name::Instance => table.push("instance", &[], Values::U32(hits.instance.clone())),
            Name::Uv => {
                table.push("uv", &["u", "v"], Values::F32(take(&mut hits.uv).into_flattened()))
            }
            Name::Normal => {
                table.push("normal", XYZ, Values::F32(take(&mut hits.normal).into_flattened()))
            }
            Name::Point => table.push("point", XYZ, take(&mut hits.point).into()),
            Name::Polygon => {
                let polygons = faces.clone().map(|face| {
                    face.and_then(|(_, mesh, face)| mesh.polygons.get(face as usize).copied())
                        .unwrap_or(NO_ID)
                });
                table.push("polygon", &[], Values::U32(polygons.collect()));
            }
            Name::Object => {
                let objects = faces.clone().map(|face| match face {
                    Some((instance, ..)) if !instance.name.is_empty() => instance.name.clone(),
                    Some((_, mesh, face)) => {
                        mesh.object_of(face).map(|object| object.name.clone()).unwrap_or_default()
                    }
                    None => String::new(),
                });
                table.push("object", &[], Values::Text(objects.collect()));
            }
        }
    }
    table.offsets = Some(hits.offsets).filter(|offsets| !offsets.is_empty());
    table
}
