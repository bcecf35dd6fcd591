//! Reads mesh, point and ray files.
