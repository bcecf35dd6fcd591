"""Sums over the directions that reach each point."""

from math import prod
from typing import Any

import numpy as np

from . import _materials, _native, _sources
from ._answer import Answer
from ._arguments import filters, vectors
from ._arrays import Array, flat, integer, reals
from ._batch import Batch
from ._broadcast import on_host
from ._content import Content


def visibility(content: Content, asked: dict[str, Any]) -> Any:
    """`asked` has the arguments of `Geometry.visibility`."""
    normals, materials, weights = asked["normals"], asked["materials"], asked["weights"]
    bounces = integer("bounces", asked["bounces"], most=_native.MAX_BOUNCES)
    if asked["cosine"] and normals is None:
        raise ValueError("cosine needs normals")
    if bounces and materials is None:
        raise ValueError("bounces need materials")
    places, sky = (
        {"origins": vectors("points", asked["points"])},
        vectors("directions", asked["directions"]),
    )
    if len(sky.shape) > 1:
        raise ValueError(f"directions must have shape (N, 3), not {sky.given}")
    size, options = (*sky.shape, 1)[0], filters(**_sources.seen(asked))
    batch = _sources.lifted(
        places, normals, asked["offset"], options, rays_each=size, aim="Directions"
    )
    batch.source["aims"] = batch.column(*sky.column(sky.shape))
    if bands := _materials.band_axis(materials):
        batch.note(weights)
        weights = _by_band(
            np.ones(size) if weights is None else reals("weights", weights), bands[0]
        )
    sums, shape = _sources.sums(batch, weights, cosine=bool(asked["cosine"]))
    table = _materials.spelled(materials, batch, content.material_count())
    question = "Any" if materials is None else "Transmittance"
    answer = Answer(
        content,
        question,
        _sources.culled(batch, asked["cull"]),
        asked["progress"],
        sums=sums,
        materials=table,
    )
    if not (bounces and size):
        return answer.arrays(["sums"], asked["out"], shape)["sums"]
    directions = on_host(sky).array.reshape(size, 3)
    lights = np.column_stack(
        [directions, np.ones(size) if weights is None else reals("weights", weights)]
    )
    total = answer.on_host("sums", shape) + _reflected(content, batch.shape, lights, asked).reshape(
        shape
    )
    return answer.given(total, asked["out"])


def _by_band(weights: Array, bands: int) -> Array:
    if weights.ndim == 1:
        return np.repeat(weights[:, None], bands, axis=1)
    if bands > 1 and weights.shape[-1:] != (bands,):
        raise ValueError(
            f"weights of shape {weights.shape} do not have the materials' {bands} bands"
        )
    return weights


def _reflected(
    content: Content, shape: tuple[int, ...], lights: Array, asked: dict[str, Any]
) -> Array:
    """The light of one bounce or more, of shape (points, channels)."""
    samples, seed = integer("samples", asked["samples"], least=1), integer("seed", asked["seed"])
    points, options = vectors("points", asked["points"]), filters(**_sources.seen(asked))
    source: dict[str, Any] = {"samples": samples, "seed": seed}
    if asked["normals"] is None:
        batch = Batch("Spheres", shape, samples, **source)
    else:
        offset = _sources.distance("offset", asked["offset"])
        batch = Batch("Hemispheres", shape, samples, offset=offset, **source)
        batch.source |= batch.columns({"normals": vectors("normals", asked["normals"])})
    batch.source |= batch.columns({"points": points})
    batch.options |= batch.columns(options)
    paths = {
        "bounces": asked["bounces"],
        "seed": seed,
        "lights": batch.column(flat(lights, np.float32), 1),
    }
    table = _materials.spelled(asked["materials"], batch, content.material_count())
    sums = {"group_size": samples, "channels": lights.shape[1] - 3, "cosine": False, "mean": True}
    answer = Answer(
        content,
        "Paths",
        _sources.culled(batch, asked["cull"]),
        asked["progress"],
        sums=sums,
        materials=table,
        paths=paths,
    )
    # A sphere catches four times what one side of a disc does.
    return answer.on_host("sums", (prod(shape), lights.shape[1] - 3)) * (
        4 if asked["normals"] is None else 1
    )
