"""Handles, private daemons, threads, Ctrl-C and forks."""

import contextlib
import io
import itertools
import multiprocessing
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import raycastd
from raycastd._content import MeshContent
from support import (
    DOWN,
    PATIENCE,
    SQUARE,
    Daemon,
    above_square,
    check_square,
    has_ended,
    python,
    wait_for,
)

#: 2^42 rays, which take minutes on the fastest GPU.
ENDLESS = raycastd.Pinhole(2**21, 2**21, fov=1, eye=[0.5, 0.5, 1], target=[0.5, 0.5, 0])
START = f"""
    import os, sys, raycastd
    client = raycastd.connect(sys.argv[1]) if sys.argv[1:] else raycastd.local()
    mesh = client.mesh(*{SQUARE})
"""


def held(client):
    status = client.status()
    return status.meshes, status.scenes


def test_handles_release_themselves(daemon):
    client = raycastd.connect(daemon.address)
    scene = client.scene([client.mesh(*SQUARE)])
    assert len(scene.instances) == 1
    assert held(client) == (1, 1)
    del scene
    wait_for(lambda: held(client) == (0, 0))


def test_a_scene_outlives_its_closed_mesh(daemon):
    client = raycastd.connect(daemon.address)
    with client.mesh(*SQUARE) as mesh:
        scene = client.scene([mesh])
    with pytest.raises(ValueError, match="this mesh is closed"):
        check_square(mesh)
    assert repr(mesh) == "<raycastd.Mesh, closed>"
    assert repr(scene) == "<raycastd.Scene of 1 instances and 2 faces>"
    check_square(scene)
    check_square(pickle.loads(pickle.dumps(scene)))
    scene.close()
    scene.close()
    wait_for(lambda: held(client) == (0, 0))


def test_a_process_that_exits_releases_its_geometry(daemon):
    with python(
        START + "    import ctypes; ctypes.pythonapi.Py_IncRef(ctypes.py_object(mesh))",
        daemon.address,
    ) as child:
        assert child.wait() == 0
    wait_for(lambda: held(raycastd.connect(daemon.address)) == (0, 0))


def test_closing_a_client_stops_its_daemon():
    with raycastd.local() as client:
        mesh = client.mesh(*SQUARE)
        socket = Path(client.address.removeprefix("unix:"))
        everyone = psutil.process_iter(["cmdline", "ppid"])
        ours = (p for p in everyone if p.info["ppid"] == os.getpid())
        [process] = [p for p in ours if client.address in (p.info["cmdline"] or ())]
    assert has_ended(process)
    assert not socket.parent.exists()
    for use in (client.status, lambda: check_square(mesh)):
        with pytest.raises(ValueError, match="is closed"):
            use()


def test_a_private_daemon_ends_with_a_killed_parent():
    with python(START + "    print('ready'); input()") as parent:
        assert parent.stdout.readline() == "ready\n"
        daemon_and_worker = psutil.Process(parent.pid).children(recursive=True)
        assert len(daemon_and_worker) == 2
        parent.kill()
    wait_for(lambda: all(map(has_ended, daemon_and_worker)))


def test_a_private_daemon_outlives_the_thread_that_started_it():
    with ThreadPoolExecutor(1) as pool:
        client = pool.submit(raycastd.local).result()
    check_square(client.mesh(*SQUARE))


def test_a_private_daemon_starts_quietly_without_a_gpu(monkeypatch, tmp_path, capfd):
    monkeypatch.delenv("RAYCASTD_DEVICE", raising=False)
    for drivers in ("VK_DRIVER_FILES", "VK_ICD_FILENAMES"):
        monkeypatch.setenv(drivers, str(tmp_path / "none.json"))
    with raycastd.local() as client:
        assert client.status().device == "CPU"
    assert capfd.readouterr() == ("", "")


def test_flags_may_be_numbers():
    with (
        raycastd.local(flags=["--max-triangles", 1]) as client,
        pytest.raises(raycastd.ExhaustedError, match="max-triangles"),
    ):
        client.mesh(*SQUARE)


def test_a_process_can_exit_while_a_thread_is_in_a_call():
    script = """
    import threading
    endless = raycastd.Pinhole(2**21, 2**21, fov=1)
    threading.Thread(target=mesh.tally, args=[endless], daemon=True).start()
    while not client.status().rays:
        pass
    """
    with python(START + script) as child:
        assert child.wait(PATIENCE) == 0


def test_a_daemon_that_cannot_start_says_why():
    with pytest.raises(raycastd.UnavailableError, match="no-such-gpu"):
        raycastd.local(device="no-such-gpu")


def test_handles_survive_a_restart_and_report_an_absence(tmp_path):
    address = f"unix:{tmp_path}/s"
    with pytest.raises(ConnectionError):
        raycastd.connect(address)
    with Daemon(listen=address):
        scene = raycastd.connect(address).scene([raycastd.connect(address).mesh(*SQUARE)])
        impatient = raycastd.connect(address, patience=0)
    with pytest.raises(raycastd.UnavailableError):
        impatient.status()
    with Daemon(listen=address):
        check_square(scene, 20_000)


def test_connecting_with_a_patience_waits_for_the_daemon(tmp_path):
    address = f"unix:{tmp_path}/s"
    with ThreadPoolExecutor(1) as pool:
        connecting = pool.submit(raycastd.connect, address, patience=60)
        with pytest.raises(raycastd.UnavailableError):
            raycastd.connect(address, patience=0.5)
        with Daemon(listen=address):
            assert connecting.result().status().ready


def test_threads_share_a_client(client, square):
    def work(seed):
        check_square(square, 20_000 if seed % 4 == 0 else 50, seed)
        check_square(client.scene([client.mesh(*SQUARE)]), seed=seed)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(16)))


def test_a_call_lets_other_threads_run_and_an_exception_cancels_it(daemon):
    square = raycastd.connect(daemon.address).mesh(*SQUARE)
    started, stop = threading.Event(), threading.Event()

    def progress(done, total):
        started.set()
        if stop.is_set():
            raise InterruptedError

    with ThreadPoolExecutor(1) as pool:
        endless = pool.submit(square.tally, ENDLESS, progress=progress)
        try:
            assert started.wait(PATIENCE)
            check_square(square)
        finally:
            stop.set()
        assert isinstance(endless.exception(), InterruptedError)


def test_waiting_does_not_hold_the_gil(daemon):
    """Only the main thread can wake the daemon, and it runs only if the call lets go of the GIL."""
    script = """
    import signal, threading, time
    pid, calling, answers = int(sys.argv[2]), [], []
    def note(frame, event, function):
        if event == "c_call" and type(function.__self__).__module__ == "raycastd._native":
            calling.append(function)
    def call():
        sys.setprofile(note)
        answers.append(mesh.count([0.5, 0.2, 1], [0, 0, -1]).item())
    print("ready")
    input()
    sys.setswitchinterval(1000)
    thread = threading.Thread(target=call)
    thread.start()
    while not calling:
        time.sleep(0.01)
    print(answers)
    os.kill(pid, signal.SIGCONT)
    thread.join()
    print(answers)
    """
    with python(START + script, daemon.address, str(daemon.process.pid)) as child:
        assert child.stdout.readline() == "ready\n"
        daemon.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, daemon.process.pid, os.WSTOPPED)
        assert child.communicate("\n", timeout=PATIENCE)[0] == "[]\n[1]\n"


def test_ctrl_c_cancels_the_call_and_spares_the_daemon():
    script = """
    import signal, threading
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.setpgid(0, 0)
    def interrupt():
        while not client.status().rays:
            pass
        os.killpg(0, signal.SIGINT)
    threading.Thread(target=interrupt).start()
    try:
        mesh.tally(raycastd.Pinhole(2**21, 2**21, fov=1))
    except KeyboardInterrupt:
        print(mesh.count([0.5, 0.2, 1], [0, 0, -1]))
    """
    with python(START + script) as child:
        assert child.communicate(timeout=PATIENCE)[0] == "1\n"


def test_progress_rises_to_the_total(square):
    reports = []
    origins = above_square(200_000)
    square.occluded(origins, DOWN, progress=lambda *counts: reports.append(counts))
    assert reports[-1] == (200_000, 200_000)
    assert all(a <= b for a, b in itertools.pairwise(reports))
    # The daemon's log shares the real standard error.
    with contextlib.redirect_stderr(io.StringIO()) as bar:
        square.occluded(origins[:1000], DOWN, progress=True)
    assert bar.getvalue().endswith("100% of 1,000\n")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_workers_query_while_the_parent_does(client, square):
    def work(seed):
        check_square(square, 20_000, seed)
        check_square(client.mesh(*SQUARE), seed=seed)

    work(0)
    fork = multiprocessing.get_context("fork")
    with ThreadPoolExecutor(1) as pool:
        busy = pool.map(work, range(6))
        workers = [fork.Process(target=work, args=(seed,), daemon=True) for seed in range(3)]
        for worker in workers:
            worker.start()
        list(busy)
    for worker in workers:
        worker.join(PATIENCE)
    assert [worker.exitcode for worker in workers] == [0, 0, 0]


def test_a_forked_child_leaves_the_parents_geometry_and_daemon():
    script = """
    for uses_it in (False, True):
        if os.fork() == 0:
            assert not uses_it or mesh.occluded([0.5, 0.2, 1], [0, 0, -1])
            mesh.close()
            client.close()
            sys.exit()
        print(os.wait()[1], raycastd.connect(client.address).status().meshes)
    """
    with python(START + script) as parent:
        assert parent.communicate(timeout=PATIENCE)[0] == "0 1\n0 1\n"


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_during_another_threads_first_upload_inherits_no_lock(square, monkeypatch):
    mesh = pickle.loads(pickle.dumps(square))
    uploading, forked, upload = threading.Event(), threading.Event(), MeshContent._upload

    def held_up(content):
        if not uploading.is_set():
            uploading.set()
            assert forked.wait(PATIENCE)
        return upload(content)

    def work():
        assert mesh.face_normals.tolist() == [[0, 0, 1]] * 2

    monkeypatch.setattr(MeshContent, "_upload", held_up)
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(work)
        assert uploading.wait(PATIENCE)
        child.start()
        forked.set()
        first.result()
    child.join(PATIENCE)
    assert child.exitcode == 0
