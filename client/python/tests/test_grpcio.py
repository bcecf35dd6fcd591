"""The protocol alone is enough: stock grpcio with stubs made from proto/, and default limits."""

import json
import subprocess
import sys

from support import ROOT, python

# The stubs are in a package called raycastd too, so they get an interpreter without ours.
SCRIPT = """
    import json, sys
    sys.path.insert(0, sys.argv[1])
    import grpc, numpy as np
    from raycastd.v1 import raycastd_pb2 as pb, raycastd_pb2_grpc

    stub = raycastd_pb2_grpc.RaycasterStub(grpc.insecure_channel(sys.argv[2]))
    vertices = np.float32([[0, 0, 1], [4, 0, 1], [0, 4, 1]]).tobytes()
    mesh = stub.UploadMesh(iter([
        pb.UploadMeshRequest(header=pb.MeshHeader(vertex_count=3, face_count=1)),
        pb.UploadMeshRequest(vertices=vertices[:5]),
        pb.UploadMeshRequest(vertices=vertices[5:], faces=np.uint32([0, 1, 2]).tobytes()),
    ]))

    def ask(fields, **request):
        chunks = list(stub.Query(pb.QueryRequest(geometry_id=mesh.id, fields=fields, **request)))
        parts = [part for chunk in chunks for part in chunk.fields]
        return [b"".join(part.data for part in parts if part.field == field) for field in fields]

    def code(call):
        try:
            call()
        except grpc.RpcError as error:
            return error.code().name

    rays = np.float32([[1, 2, 0, 0, 0, 0, 2, 9], [3, 3, 0, 0, 0, 0, 1, 9]])
    rays = pb.Column(data=rays.tobytes())
    t, primitive = ask([pb.FIELD_T, pb.FIELD_PRIMITIVE], packed=rays)
    # An answer of 6 MB, which grpcio would refuse in one message.
    camera = pb.Pinhole(width=400, height=400, fx=1000, fy=1000, cx=-1, cy=-1)
    points, _, _ = ask([pb.FIELD_POINT, pb.FIELD_NORMAL, pb.FIELD_RECORD], pinhole=camera)
    points = np.frombuffer(points, "<f4").reshape(400, 400, 3)
    expected = np.dstack([*(np.indices((400, 400))[::-1] + 1) / 1000, np.ones((400, 400))])
    ragged = code(lambda: ask([pb.FIELD_T], packed=pb.Column(data=bytes(33))))
    stub.Release(pb.ReleaseRequest(ids=[mesh.id]))
    print(json.dumps({
        "ready": stub.GetStatus(pb.GetStatusRequest()).ready,
        "t": [f"{value:.5}" for value in np.frombuffer(t, "<f4").tolist()],
        "primitive": np.frombuffer(primitive, "<u4").tolist(),
        "picture": bool(np.allclose(points, expected, atol=1e-5)),
        "ragged": ragged,
        "released": code(lambda: ask([pb.FIELD_T], packed=rays)),
    }))
"""


def test_plain_stubs_drive_the_daemon(daemon, tmp_path):
    outputs = f"--python_out={tmp_path}", f"--grpc_python_out={tmp_path}"
    protoc = sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT / 'proto'}"
    subprocess.run([*protoc, *outputs, "raycastd/v1/raycastd.proto"], check=True)
    (tmp_path / "raycastd/__init__.py").touch()
    with python(SCRIPT, str(tmp_path), daemon.address) as child:
        assert json.loads(child.communicate()[0]) == {
            "ready": True,
            "t": ["0.5", "inf"],
            "primitive": [0, 0xFFFFFFFF],
            "picture": True,
            "ragged": "INVALID_ARGUMENT",
            "released": "NOT_FOUND",
        }
