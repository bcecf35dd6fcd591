//! The columns that a table of rays or points has.

pub(super) struct Column {
    pub name: &'static str,
    /// Other headings, in lower case and without punctuation.
    pub aliases: &'static [&'static str],
    /// A column with a default may be left out.
    pub default: Option<f64>,
}

const fn required(name: &'static str, aliases: &'static [&'static str]) -> Column {
    Column { name, aliases, default: None }
}

pub(super) const RAY_COLUMNS: [Column; 8] = [
    required("ox", &["originx", "x"]),
    required("oy", &["originy", "y"]),
    required("oz", &["originz", "z"]),
    Column { name: "t_min", aliases: &["tmin", "mint", "tnear", "near"], default: Some(0.0) },
    required("dx", &["directionx", "dirx"]),
    required("dy", &["directiony", "diry"]),
    required("dz", &["directionz", "dirz"]),
    Column {
        name: "t_max",
        aliases: &["tmax", "maxt", "tfar", "far"],
        default: Some(f64::INFINITY),
    },
];

pub(super) const POINT_COLUMNS: [Column; 3] = [
    required("x", &["px", "pointx"]),
    required("y", &["py", "pointy"]),
    required("z", &["pz", "pointz"]),
];

/// For each column, its place in a row of the file.
pub(super) type Places<const N: usize> = [Option<usize>; N];

/// The places in a table without headings, which has all the columns or only the required ones.
pub(super) fn places_by_width<const N: usize>(
    columns: &[Column; N],
    width: usize,
) -> Option<Places<N>> {
    let mut places = 0..;
    let kept = |column: &Column| width == N || column.default.is_none();
    let found = columns.each_ref().map(|column| if kept(column) { places.next() } else { None });
    (places.start == width).then_some(found)
}

/// Says which widths a table without headings may have.
pub(super) fn expected_widths(columns: &[Column]) -> String {
    let list = |all: bool| {
        let kept = columns.iter().filter(|column| all || column.default.is_none());
        let names: Vec<_> = kept.map(|column| column.name).collect();
        format!("{} ({})", names.len(), names.join(" "))
    };
    let (fewest, most) = (list(false), list(true));
    if fewest == most { most } else { format!("{fewest} or {most}") }
}
