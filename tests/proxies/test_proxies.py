"""Our client and stock grpcio, through nginx and through HAProxy."""

import grpc
import numpy as np
import pytest

import raycastd
from support import DOWN, SQUARE, check_square


@pytest.fixture
def stock(proxy, stubs):
    """The messages, and a client that sends no routing key."""
    messages, service = stubs
    with grpc.insecure_channel(proxy) as channel:
        yield messages, service.RaycasterStub(channel)


def test_large_meshes_and_batches_reach_several_daemons(proxy, replicas):
    before = [replica.rays() for replica in replicas]
    vertices = np.vstack([SQUARE[0], np.zeros((500_000, 3))])
    for _ in range(3):
        check_square(raycastd.connect(proxy).mesh(vertices, SQUARE[1]), 400_000)
    assert sum(replica.rays() > rays for replica, rays in zip(replicas, before, strict=True)) > 1


def test_a_scene_of_many_meshes_outlives_a_restart(proxy, replicas):
    client = raycastd.connect(proxy)
    heights = np.arange(60)
    scene = client.scene(client.mesh(np.add(SQUARE[0], (0, 0, z)), SQUARE[1]) for z in heights)
    for replica in replicas:
        replica.restart()
    origins = np.column_stack([np.full((60, 2), (0.25, 0.5)), heights + 0.5])
    assert scene.closest(origins, DOWN).instance.tolist() == heights.tolist()


def test_a_long_list_of_missing_ids_arrives(stock):
    messages, stub = stock
    ids = [np.random.default_rng(seed).bytes(32).hex() for seed in range(200)]
    with pytest.raises(grpc.RpcError) as refusal:
        stub.Hold(messages.HoldRequest(ids=ids))
    assert refusal.value.code() == grpc.StatusCode.NOT_FOUND
    details = dict(refusal.value.trailing_metadata())["grpc-status-details-bin"]
    assert sum(name.encode() in details for name in ids) == 32


def test_a_stock_clients_queries_find_its_upload(stock):
    messages, stub = stock
    vertices = np.float32(SQUARE[0]) + np.random.default_rng().random(dtype=np.float32) / 8
    upload = messages.UploadMeshRequest(
        header=messages.MeshHeader(vertex_count=4, face_count=2),
        vertices=vertices.tobytes(),
        faces=np.uint32(SQUARE[1]).tobytes(),
    )
    query = messages.QueryRequest(
        geometry_id=stub.UploadMesh(iter([upload])).id,
        packed=messages.Column(data=np.float32([0.75, 0.25, 2, 0, *DOWN, 9]).tobytes()),
        fields=[messages.FIELD_PRIMITIVE],
    )
    for _ in range(20):
        assert [part.data for chunk in stub.Query(query) for part in chunk.fields] == [bytes(4)]


def test_a_refusal_in_mid_request_keeps_its_status(stock):
    messages, stub = stock
    header = messages.MeshHeader(vertex_count=10_000_000, face_count=1)
    parts = [messages.UploadMeshRequest(header=header)]
    parts += [messages.UploadMeshRequest(vertices=bytes(1 << 20))] * 20
    oversized = messages.QueryRequest(packed=messages.Column(data=bytes(20 << 20)))
    for call in [lambda: stub.UploadMesh(iter(parts)), lambda: list(stub.Query(oversized))] * 10:
        with pytest.raises(grpc.RpcError) as refusal:
            call()
        assert refusal.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
