"""The jobs' kernels in NVIDIA Warp."""

import warp as wp

wp.set_module_options({"enable_backward": False})
FAR = 1.0e30
Vectors, Floats = wp.array(dtype=wp.vec3), wp.array(dtype=float)


@wp.kernel
def cast(mesh: wp.uint64, o: Vectors, d: Vectors, t: Floats, face: wp.array(dtype=int)):
    i = wp.tid()
    q = wp.mesh_query_ray(mesh, o[i], d[i], FAR)
    t[i] = wp.where(q.result, q.t, FAR)
    face[i] = q.face


@wp.kernel
def scan(
    mesh: wp.uint64, poses: wp.array(dtype=wp.mat44), pattern: Vectors, t: wp.array2d(dtype=float)
):
    e, r = wp.tid()
    q = wp.mesh_query_ray(
        mesh, wp.transform_point(poses[e], pattern[r]), wp.vec3(0.0, 0.0, -1.0), FAR
    )
    t[e, r] = wp.where(q.result, q.t, FAR)


@wp.kernel
def look(
    mesh: wp.uint64,
    eyes: Vectors,
    bodies: wp.array2d(dtype=wp.mat44),
    pixels: Vectors,
    t: wp.array2d(dtype=float),
    which: wp.array2d(dtype=int),
):
    e, r = wp.tid()
    # The conversions make these variables, where Warp takes bare numbers for constants.
    best, body = float(8.0), int(-1)  # noqa: UP018, RUF046
    for b in range(bodies.shape[1]):
        m = bodies[e, b]
        back = wp.mat33(
            m[0, 0], m[1, 0], m[2, 0], m[0, 1], m[1, 1], m[2, 1], m[0, 2], m[1, 2], m[2, 2]
        )
        start = back * (eyes[e] - wp.vec3(m[0, 3], m[1, 3], m[2, 3]))
        q = wp.mesh_query_ray(mesh, start, back * pixels[r], best)
        if q.result:
            best = q.t
            body = b
    t[e, r] = wp.where(body < 0, FAR, best)
    which[e, r] = body


@wp.kernel
def distances(mesh: wp.uint64, p: Vectors, out: Floats):
    i = wp.tid()
    q = wp.mesh_query_point(mesh, p[i], FAR)
    out[i] = q.sign * wp.length(wp.mesh_eval_position(mesh, q.face, q.u, q.v) - p[i])


@wp.kernel
def wound_distances(mesh: wp.uint64, p: Vectors, out: Floats):
    i = wp.tid()
    q = wp.mesh_query_point_sign_winding_number(mesh, p[i], FAR)
    out[i] = q.sign * wp.length(wp.mesh_eval_position(mesh, q.face, q.u, q.v) - p[i])


@wp.kernel
def sky(mesh: wp.uint64, p: Vectors, d: Vectors, out: Floats):
    j, i = wp.tid()
    if not wp.mesh_query_ray_anyhit(mesh, p[i], d[j], FAR):
        wp.atomic_add(out, i, 1.0)


@wp.kernel
def bounce(mesh: wp.uint64, start: wp.vec3, d: Vectors, length: Floats):
    i = wp.tid()
    o = wp.vec3(start)
    aim = wp.vec3(d[i])
    total = float(0.0)  # noqa: UP018
    for _ in range(8):
        q = wp.mesh_query_ray(mesh, o, aim, FAR)
        if not q.result:
            break
        total += q.t
        o += aim * q.t
        aim -= 2.0 * wp.dot(aim, q.normal) * q.normal
        o += 1e-3 * aim
    length[i] = total
