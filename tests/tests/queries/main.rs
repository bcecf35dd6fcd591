//! Judges the real daemon's answers, through the Rust client, against a brute-force reference.

mod support;

mod all_hits;
mod awkward;
mod backends;
mod behaviour;
mod boundaries;
mod cases;
mod inside_rules;
mod instances;
mod light;
mod map_coordinates;
mod points;
mod rebuilds;
mod reductions;
mod refits;
mod same_bits;
mod sources;
mod watertight;
