"""besra.ray and besra-ray, on a cluster of two nodes on loopback."""

import json
import os
import shutil
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import besra.ray
import pyarrow.parquet
import pytest
import ray
from besra import _ray_command
from besra.ray import _listing, _output, _stage
from ray.cluster_utils import Cluster
from support import frame_tasks, videos
from support.binding import as_float32
from support.bucket import serve_bucket
from support.manual import examples, shell
from support.places import BUILD, execute
from support.program import PICTURE, detect, number_of, numbered_picture, write_numbered
from support.references import unpacked

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
NODE = {"num_cpus": 2, "num_gpus": 0, "object_store_memory": 100 << 20, "include_dashboard": False}
QUICK_TO_NOTICE = {"health_check_initial_delay_ms": 5000, "health_check_period_ms": 200}


@pytest.fixture(scope="module")
def environment(tmp_path_factory, launcher):
    """Without this file in the home folder, Ray asks the clouds' metadata services where it is."""
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("PYTHONPATH", str(BUILD / "python"))
        patch.setenv("PATH", f"{launcher.parent}:{BUILD}", prepend=":")
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        yield patch


@pytest.fixture(scope="module")
def cluster(environment):
    nodes = Cluster(initialize_head=True, head_node_args=NODE | {"_system_config": QUICK_TO_NOTICE})
    try:
        nodes.add_node(**NODE)
        ray.init(nodes.address)
        assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"] * 2
        yield nodes
    finally:
        ray.shutdown()
        nodes.shutdown()


def by_source(rows):
    return sorted(map(as_float32, rows), key=lambda row: row["source"])


def rows_in(folder):
    return by_source(pyarrow.parquet.read_table(folder).to_pylist())


def test_the_command_starts_ray_by_itself(environment, workplace):
    done = shell(examples("scale-out.md", "sh")[1])
    assert rows_in("results") == by_source(detect("-m", "model.cfg", "photos", "--device", "cpu"))
    assert "using the CPU, because" in done.stderr and "4 rows in results" in done.stderr


def test_wrong_jobs_end_before_ray_starts(environment, workplace, monkeypatch, capsys):
    Path("theirs").mkdir()
    Path("theirs/a.parquet").write_text("another program's")
    for arguments, status, words in [
        ("photos -o photos --overwrite", 1, "which is no Parquet file"),
        ("photos -o dog.jpg --overwrite", 1, "dog.jpg: is a file"),
        ("photos -o theirs", 1, "replace it with --overwrite"),
        ("theirs/a.parquet -o theirs --overwrite", 1, "a.parquet"),
        ("fotos -o out", 1, "fotos: does not exist"),
        ("photos -o out --classes cat", 2, 'no class "cat"; give --classes'),
    ]:
        monkeypatch.setattr(sys, "argv", ["besra-ray", "-m", "model.cfg", *arguments.split()])
        assert _ray_command.main() == status and words in capsys.readouterr().err


def run_job(content, overwrite=False, commits=True):
    """The output's part of a job. Gives what a reader then finds."""
    output = _output.Output("out", overwrite, [])
    output.begin()
    Path(output.drafts, f"{content}.parquet").write_text(content)
    if commits:
        output.commit()
    return [path.read_text() for path in Path("out").glob("*.parquet")]


def test_only_besras_own_results_are_replaced(workplace):
    assert run_job("first") == ["first"] and run_job("second") == ["second"]
    assert run_job("stopped", commits=False) == ["second"]
    with pytest.raises(besra.ExistsError, match="unfinished"):
        run_job("third")
    assert run_job("third", overwrite=True) == ["third"]
    Path("out/third.parquet").write_text("edited")
    with pytest.raises(besra.ExistsError, match="changed since"):
        run_job("fourth")
    assert run_job("fourth", overwrite=True) == ["fourth"]
    assert not Path("out/_unfinished").exists()


def test_results_in_a_bucket_are_replaced_only_when_asked(workplace, monkeypatch):
    """This folder stands for the bucket, which PyArrow drives through the same calls."""
    monkeypatch.setattr(_output, "local_path", lambda location: None)
    assert run_job("first") == ["first"]
    with pytest.raises(besra.ExistsError, match="is not empty"):
        run_job("second")
    assert run_job("second", overwrite=True) == ["second"]


def test_no_secret_of_a_uri_is_shown(environment, workplace, monkeypatch, capsys):
    """None of these is opened: PyArrow knows no such scheme."""
    uris = ["none://key:hunter2@b/in", "none://key:hunter2/hunter2@b/in", "none://b/in?k=hunter2"]
    for uri in uris:
        for arguments in [uri, "-o", "out"], ["photos", "-o", uri], ["photos", "-o", "out", uri]:
            monkeypatch.setattr(sys, "argv", ["besra-ray", "-m", "model.cfg", *arguments])
            with pytest.raises(SystemExit):
                sys.exit(_ray_command.main())
            said = capsys.readouterr().err
            assert "b/in" in said and "hunter2" not in said
    monkeypatch.setattr(ray, "get_gpu_ids", list)
    rows = besra.ray.Detect("model.cfg", threads=1)({"path": uris}).to_pylist()
    assert all("b/in" in row["error"] for row in rows) and "hunter2" not in str(rows)


@pytest.mark.parametrize(
    ("name", "key"),
    [("yunet-s-dynamic", "keypoints"), ("yolov8n-seg-int8", "mask"), ("yolo26n-obb-w8", "obb")],
)
def test_a_detections_fields_reach_the_rows(data, tmp_path, monkeypatch, name, key):
    monkeypatch.setattr(ray, "get_gpu_ids", list)
    reference = json.loads((data / "tasks" / f"{name}.expected.json").read_text())
    model, photo = unpacked(data, reference, tmp_path), data / reference["results"][0]["image"]
    rows = besra.ray.Detect(model, threads=1)({"path": [str(photo)]}).to_pylist()
    assert by_source(rows) == by_source(detect("-m", model, photo, "--device", "cpu"))
    assert rows[0]["detections"][0][key]


@pytest.mark.parametrize("task", ["classify", "semantic", "depth", "matte"])
def test_the_results_of_a_frame_reach_the_rows(workplace, monkeypatch, task):
    monkeypatch.setattr(ray, "get_gpu_ids", list)
    model = frame_tasks.write_frame_model(workplace, task)
    stage = besra.ray.Detect(model, task=task, threads=1, **frame_tasks.OPTIONS)
    row, failed = stage({"path": ["dog.jpg", "gone.jpg"]}).to_pylist()
    maps = [] if task == "classify" else ["--save-maps", "maps"]
    (line,) = detect(
        "-m", model, "dog.jpg", "--task", task, *frame_tasks.FLAGS, *maps, "--device=cpu"
    )
    if maps:
        line["map"] = Path(line["map"]).read_bytes()
    assert as_float32(row) == as_float32(line) and set(as_float32(failed)) == {"source", "error"}


def test_videos_are_tracked_beside_pictures(cluster, workplace):
    frames = [numbered_picture(9)] * 70 + [numbered_picture(10)]
    for name, count in ("a.mkv", 71), ("b.mkv", 5):
        videos.encode(frames[:count], "-c:v", "png", f"photos/{name}")
    flags = "-m", "model.cfg", "photos", "--device", "cpu", "--zone", "all=0,0,64,0,64,32,0,32"
    execute("besra-ray", *flags, "-o", "out", "--address", cluster.address, "--actors", "2")
    lines = detect(*flags)
    assert rows_in("out") == by_source(lines) and len(lines) == 4 + 72 + 6


def test_a_video_in_a_bucket(workplace, monkeypatch):
    monkeypatch.setattr(ray, "get_gpu_ids", list)
    videos.encode([numbered_picture(3)] * 3, "-c:v", "png", "v.mkv")
    files = {"v.mkv": Path("v.mkv").read_bytes(), "list.mkv": bytes(workplace / "dog.jpg")}
    with serve_bucket(files | {"gone.mkv": None}) as server:
        options = f"region=test&scheme=http&endpoint_override={server.url.removeprefix('http://')}"
        paths = [f"s3://key:secret@bucket/{name}?{options}" for name in [*files, "gone.mkv"]]
        stage = besra.ray.DetectVideos("model.cfg", threads=1, every=2)
        tables = stage({"path": paths, "camera": [7, 8, 9]})
        *rows, listed, gone = [row for table in tables for row in table.to_pylist()]
    assert [(row["frame"], number_of(row), row["camera"]) for row in rows] == [(0, 3, 7), (2, 3, 7)]
    assert listed["error"].startswith("s3://bucket/list.mkv: is neither a picture nor a video")
    assert gone["error"].startswith("s3://bucket/gone.mkv: cannot be read")


def test_rows_equal_the_programs(cluster, workplace, data):
    for photo in (data / "images").iterdir():
        shutil.copy(photo, workplace / "photos")
    for name in ("deep/er/é #1%41.png", ".hidden/2.png", "no-extension", os.fsdecode(b"\xff.png")):
        write_numbered(workplace / "photos" / name, 1)
    Path("photos/cut.jpg").write_bytes(Path("photos/dog.jpg").read_bytes()[:4096])
    Path("photos/empty.png").touch()
    Path("photos/notes.md").touch()
    Path("photos/gone.jpg").symlink_to("nowhere")
    Path("photos/deep/up").symlink_to("..")
    flags = (
        "-m",
        data / "darknet/yolo-fastest-1.1.cfg",
        "photos",
        "--device",
        "cpu",
        "--conf",
        "0.3",
    )
    joining = "--address", cluster.address, "--actors", "2"
    done = execute("besra-ray", *flags, "-o", "out", *joining, expect=1)
    expected = by_source(detect(*flags, expect=1))
    assert rows_in("out") == expected
    assert sum("error" in row for row in expected) == 3 and "; 3 failed" in done.stderr


def test_a_bucket(cluster, workplace):
    files = {f"in/{n} +.png": write_numbered(workplace / "n.png", n).read_bytes() for n in range(3)}
    with serve_bucket(files | {"in/gone.png": None, "other/4.png": b""}) as server:
        options = f"region=test&scheme=http&endpoint_override={server.url.removeprefix('http://')}"
        pictures = besra.ray.list_images(f"s3://key:secret@bucket/in?{options}")
        *rows, gone = by_source(besra.ray.detect(pictures, "model.cfg", actors=1).take_all())
    assert [row["source"] for row in rows] == ["s3://bucket/" + name for name in files]
    assert list(map(number_of, rows)) == [0, 1, 2]
    assert gone["error"].startswith("s3://bucket/in/gone.png: cannot be read")


def test_the_manuals_pipelines(cluster, workplace):
    names = {}
    for example in examples("scale-out.md", "python"):
        exec(example, names)
    expected = by_source(detect("-m", "model.cfg", "photos", "--device", "cpu"))
    assert rows_in("found") == expected
    assert [row["detections"] for row in by_source(names["rows"])] == [
        row["detections"] for row in expected
    ]


def test_arrays_as_pictures_and_other_columns(cluster, workplace):
    pictures = [numbered_picture(5), PICTURE, PICTURE.astype("f4")]
    stage = ray.remote(besra.ray.Detect).remote(workplace / "model.cfg", column="frames")
    for batch, widths in (pictures[:2], [64, 640]), (pictures[2:], [None]):
        others = {"camera": [7] * len(batch), "frame": [9] * len(batch)}
        table = ray.get(stage.__call__.remote({"frames": batch, **others}))
        assert table.column_names == [*besra.ray.SCHEMA.names, "camera", "given_frame"]
        assert table["given_frame"].to_pylist() == others["frame"]
        assert table["width"].to_pylist() == widths
    assert "expected uint8" in table["error"][0].as_py()
    ray.kill(stage)


class Stalling(besra.ray.Detect):
    """Notes its process in the middle of its second batch, and goes on when it is told to."""

    batches = 0

    def __call__(self, batch):
        rows, folder = super().__call__(batch), Path(batch["source"][0].as_py()).parent
        self.batches += 1
        if self.batches == 2:
            (folder / f".{ray.get_runtime_context().get_node_id()}.{os.getpid()}").touch()
            wait_for((folder / ".go").exists)
        return rows


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_killing_a_worker_loses_and_repeats_nothing(cluster, workplace, monkeypatch):
    """One actor is killed with a batch in hand, and the other's whole node. So it comes last."""
    folder = workplace / "many"
    paths = [str(write_numbered(folder / f"{number:03}.png", number)) for number in range(640)]
    monkeypatch.setattr(_stage, "Detect", Stalling)
    job = besra.ray.detect(besra.ray.list_images(folder), "model.cfg", threads=2)
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(
            job.write_parquet, str(workplace / "out"), ray_remote_args={"num_cpus": 0}
        )
        wait_for(lambda: len(list(folder.glob(".*"))) == 2)
        actors = dict(path.name[1:].split(".") for path in folder.glob(".*"))
        assert len(actors) == 2, "each node has an actor"
        os.kill(int(actors[cluster.head_node.node_id]), signal.SIGKILL)
        cluster.remove_node(*cluster.worker_nodes, allow_graceful=False)
        (folder / ".go").touch()
        writing.result()
    rows = rows_in("out")
    assert [row["source"] for row in rows] == paths
    assert list(map(number_of, rows)) == [number % 32 for number in range(640)]


@pytest.mark.parametrize("count, cores", [(1, 1), (640, 16), (100_000, 2), (100_000, 400)])
def test_blocks_are_few_and_let_the_actors_finish_together(count, cores):
    blocks = _listing._blocks_of(pyarrow.table({"row": range(count)}), 64, 1024, cores)
    assert pyarrow.concat_tables(blocks)["row"].to_pylist() == list(range(count))
    assert len(blocks) <= count / 1024 + 10 * cores
    loads = [0] * cores
    for block in blocks:
        loads[loads.index(min(loads))] += len(block)
    assert max(loads) - min(loads) <= 64


def test_an_actor_gets_the_gpu_that_ray_assigns(monkeypatch):
    for assigned, visible, device in [
        ([], "0,1", "cpu"),
        ([3], "3", "cuda:0"),
        (["GPU-b"], "GPU-a,GPU-b", "cuda:1"),
        ([2], "", "cuda:2"),
    ]:
        monkeypatch.setattr(ray, "get_gpu_ids", assigned.copy)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        assert _stage._assigned_device() == device
