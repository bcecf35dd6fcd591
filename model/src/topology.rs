//! How faces join. Corners at one position count as one, whatever their numbers.

/// What decides whether a mesh has an inside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Check {
    /// It has faces, no boundary edges and no duplicates, so parity tells inside from outside.
    pub closed: bool,
    /// Faces that share an edge agree on which side is their front, as the winding number needs.
    pub oriented: bool,
    /// The edges that border an odd number of faces, as around a hole.
    pub boundary_edges: u64,
    /// The faces that have the corners of an earlier one, in any order.
    pub duplicate_faces: u64,
    /// The groups of faces that edges connect.
    pub shells: u64,
}

/// Faces of three different corners, each of which is the first vertex at its position.
pub struct Topology(Vec<[u32; 3]>);

/// One face's use of an edge.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Use {
    /// The lower end, and below it the higher.
    edge: u64,
    face: u32,
    /// 1 if the face goes from the lower end to the higher, else -1.
    way: i32,
}

impl Topology {
    /// `positions` has a key for each vertex. Panics if a face names one that is not there.
    pub fn new<Key: Ord>(
        positions: impl Iterator<Item = Key>,
        faces: impl Iterator<Item = [u32; 3]>,
    ) -> Self {
        let mut sorted: Vec<(Key, u32)> = positions.zip(0..).collect();
        sorted.sort_unstable();
        let mut first_at = vec![0; sorted.len()];
        for run in sorted.chunk_by(|a, b| a.0 == b.0) {
            run.iter().for_each(|(_, vertex)| first_at[*vertex as usize] = run[0].1);
        }
        let faces = faces.map(|face| face.map(|corner| first_at[corner as usize]));
        Self(faces.filter(|[a, b, c]| a != b && b != c && c != a).collect())
    }

    /// As [`new`](Self::new), joining vertices that differ by far less than f32 can show: CAD
    /// exporters write one zero as 0 here and 1e-17 there.
    pub fn of_mesh<R: Copy + Into<f64>>(vertices: &[[R; 3]], faces: &[[u32; 3]]) -> Self {
        let used = faces.as_flattened().iter().flat_map(|&corner| vertices[corner as usize]);
        let cell = used.fold(0.0, |most, x| x.into().abs().max(most)) / (1u64 << 44) as f64;
        let keys = vertices.iter().map(|vertex| vertex.map(|x| (x.into() / cell).round() as i64));
        Self::new(keys, faces.iter().copied())
    }

    fn uses(&self) -> Vec<Use> {
        let uses = self.0.iter().zip(0..).flat_map(|(&[a, b, c], face)| {
            [(a, b), (b, c), (c, a)].map(|(from, to)| Use {
                edge: u64::from(from.min(to)) << 32 | u64::from(from.max(to)),
                face,
                way: if from < to { 1 } else { -1 },
            })
        });
        let mut uses: Vec<_> = uses.collect();
        uses.sort_unstable_by_key(|one| one.edge);
        uses
    }

    /// The edges that are left when those of opposite ways cancel, sorted.
    pub fn boundary(&self) -> Vec<[u32; 2]> {
        let mut boundary = Vec::new();
        for uses in self.uses().chunk_by(|a, b| a.edge == b.edge) {
            let (net, low, high) = (
                uses.iter().map(|one| one.way).sum::<i32>(),
                (uses[0].edge >> 32) as u32,
                uses[0].edge as u32,
            );
            boundary
                .extend((0..net.abs()).map(|_| if net > 0 { [low, high] } else { [high, low] }));
        }
        boundary.sort_unstable();
        boundary
    }

    pub fn check(&self) -> Check {
        let count = self.0.len();
        let mut check = Check { oriented: true, shells: count as u64, ..Check::default() };
        let mut parents: Vec<u32> = (0..count as u32).collect();
        for uses in self.uses().chunk_by(|a, b| a.edge == b.edge) {
            check.boundary_edges += uses.len() as u64 % 2;
            check.oriented &= uses.iter().map(|one| one.way).sum::<i32>().abs() <= 1;
            for other in &uses[1..] {
                let [a, b] = [uses[0].face, other.face].map(|face| root_of(&mut parents, face));
                parents[a.max(b) as usize] = a.min(b);
                check.shells -= u64::from(a != b);
            }
        }
        let mut faces = self.0.clone();
        faces.iter_mut().for_each(|face| face.sort_unstable());
        faces.sort_unstable();
        faces.dedup();
        check.duplicate_faces = (count - faces.len()) as u64;
        Check { closed: count > 0 && check.boundary_edges + check.duplicate_faces == 0, ..check }
    }
}

/// Of a union-find forest, whose paths it halves.
fn root_of(parents: &mut [u32], mut member: u32) -> u32 {
    while parents[member as usize] != member {
        let above = parents[parents[member as usize] as usize];
        parents[member as usize] = above;
        member = above;
    }
    member
}
