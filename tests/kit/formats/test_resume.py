"""Jobs that end early, and going on with them."""

import json
import os
import shutil
import signal

import pytest
from support.outputs import contents
from support.places import BUILD, besra, execute
from support.program import full_disk, lines_of, start, write_numbered

COMMAND = ["in", "-o", "out.jsonl"]


@pytest.mark.parametrize("kind", ["jsonl", "csv", "coco", "darknet"])
def test_a_full_disk_leaves_whole_records_and_the_job_resumes(run, folder, tmp_path, kind):
    command = ["list.txt", "--format", kind, "--save-labels"]
    expected = run(*command, "expected").stdout
    command += ["labels", "-o", "results"]
    for size, extra in [(3000, []), (7000, ["--resume"])]:
        assert "with --resume" in run(*command, *extra, expect=1, **full_disk(size)).stderr
        text = (tmp_path / "results").read_text()
        assert size - 400 < len(text) <= size
        if kind in ("coco", "darknet"):
            assert json.loads(text) == json.loads(expected)[: len(json.loads(text))]
        else:
            assert text.endswith("\n") and expected.startswith(text)
    for _ in range(2):
        run(*command, "--resume")
        assert (tmp_path / "results").read_text() == expected
    assert contents(tmp_path / "labels") == contents(tmp_path / "expected")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_job_resumes(spotter, run, folder, tmp_path, number):
    """The job cannot end first: what is left to say of missing files is more than a pipe holds."""
    listed = (tmp_path / "list.txt").read_text() + "\n"
    (tmp_path / "list.txt").write_text(listed + f"{'absent' * 40}.png\n" * 1200 + listed)
    expected = run("list.txt", "--format", "jsonl", expect=1).stdout
    command = ["list.txt", "-o", "out.jsonl"]
    job = start("detect", "-m", spotter, *command, cwd=tmp_path)
    for _ in range(600):  # Their records fill the writer's buffer, however fast the job is.
        assert job.stderr.readline()
    assert "another job" in run(*command, expect=1).stderr
    job.send_signal(number)
    job.communicate()
    assert job.returncode == -number
    assert 0 < len(lines_of((tmp_path / "out.jsonl").read_text())) < 1440
    assert "unfinished job" in run(*command, expect=1).stderr
    run(*command, "--resume", expect=1)
    assert (tmp_path / "out.jsonl").read_text() == expected


@pytest.fixture
def stopped(run, folder, tmp_path):
    """A job that a full disk stopped, with some of its inputs done."""
    (tmp_path / "model.names").write_text("red\ngreen\nblue\n")
    rest = sorted(folder.iterdir())[3:]
    (tmp_path / "later").mkdir()
    for path in rest:
        path.rename(tmp_path / "later" / path.name)
    run(*COMMAND, "--resume")
    for path in rest:
        (tmp_path / "later" / path.name).rename(path)
    run(*COMMAND, "--resume", expect=1, **full_disk(3000))
    return tmp_path


def flip_a_byte(path, place=-1):
    """Its size and its time stay as they were."""
    before, content = path.stat(), bytearray(path.read_bytes())
    content[place] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def append(path, text):
    path.write_text(path.read_text() + text)


CHANGES = {
    "weights": (lambda at: flip_a_byte(at / "model.weights", -4), "another model"),
    "names": (lambda at: flip_a_byte(at / "model.names", 0), "another model"),
    "input": (lambda at: write_numbered(at / "in/001/7.png", 20), "has changed since"),
    "order": (lambda at: write_numbered(at / "in/000/1.png", 0), "not those"),
    "edit": (lambda at: flip_a_byte(at / "out.jsonl", 12), "was changed"),
    "cut": (lambda at: os.truncate(at / "out.jsonl", 10), "was changed"),
    "added": (lambda at: append(at / "out.jsonl", "a note\n" * 9999), "was changed"),
    "version": (lambda at: flip_a_byte(at / "out.jsonl.resume", 13), "another version"),
    "lost": (lambda at: (at / "out.jsonl.resume").unlink(), "no out.jsonl.resume"),
}


@pytest.mark.parametrize("name", CHANGES)
def test_resuming_refuses_after_a_change(run, stopped, name):
    change, reason = CHANGES[name]
    change(stopped)
    before = contents(stopped)
    assert reason in run(*COMMAND, "--resume", expect=1).stderr
    assert contents(stopped) == before


def test_an_unfinished_job_is_kept_until_overwritten(run, stopped):
    before = contents(stopped)
    assert "other options" in run(*COMMAND, "--resume", "--conf", 0.5, expect=1).stderr
    assert "--resume, or start again with --overwrite" in run(*COMMAND, expect=1).stderr
    run("mistyped", "-o", "out.jsonl", "--overwrite", expect=1)
    assert contents(stopped) == before
    run(*COMMAND, "--overwrite")
    assert len(lines_of((stopped / "out.jsonl").read_text())) == 120
    assert not (stopped / "out.jsonl.resume").exists()


def test_another_command_keeps_an_unfinished_job(run, folder, stopped):
    run(folder, "-o", "other.jsonl")
    before = contents(stopped)
    refused = besra("track", "other.jsonl", "-o", "out.jsonl", cwd=stopped, expect=1)
    assert "holds an unfinished job" in refused.stderr
    with open(stopped / "other.jsonl") as own:
        refused = besra("track", "-", "-o", "other.jsonl", cwd=stopped, stdin=own, expect=1)
    assert "would overwrite an input" in refused.stderr
    assert contents(stopped) == before
    for flags in ["--overwrite"], []:
        besra("track", "other.jsonl", "--fps", 25, "-o", "out.jsonl", *flags, cwd=stopped)


def test_resuming_refuses_a_zone_that_has_moved(run, videos, tmp_path):
    command = videos / "a.mp4", "--places", "places.json", "-o", "out.jsonl", "--resume"
    (tmp_path / "places.json").write_text('{"door": [[0, 0], [9, 0], [9, 9]]}')
    run(*command)
    run(*command)
    (tmp_path / "places.json").write_text('{"door": [[0, 0], [20, 0], [9, 9]]}')
    assert "other options" in run(*command, expect=1).stderr


def test_a_job_resumes_in_a_copy_of_its_folder(run, stopped, tmp_path_factory):
    copy = shutil.copytree(stopped, tmp_path_factory.mktemp("copy") / "job")
    os.utime(copy / "model.weights")
    besra("detect", "-m", stopped / "model.cfg", *COMMAND, "--resume", cwd=copy)
    assert (copy / "out.jsonl").read_text() == run("in", "--format", "jsonl").stdout


def test_a_checkpoint_of_version_1_resumes(data, tmp_path):
    (tmp_path / "photos").mkdir()
    pictures = sorted((data / "coco/images").iterdir())[:5]
    for path in pictures:
        (tmp_path / "photos" / path.name).symlink_to(path)
    for path in data.glob("darknet/yolo-fastest-1.1.*"), data.glob("darknet/coco.names"):
        for file in path:
            (tmp_path / file.name).symlink_to(file)
    for name in "job.jsonl", "job.jsonl.resume":
        shutil.copyfile(data / "released" / name, tmp_path / name)
    stored = (tmp_path / "job.jsonl").read_text()
    command = ["detect", "-m", "yolo-fastest-1.1.cfg", "photos", "--device", "cpu", "--quiet"]
    assert "unfinished" in besra(*command, "-o", "job.jsonl", cwd=tmp_path, expect=1).stderr
    for _ in range(2):
        said = besra(*command, "-o", "job.jsonl", "--resume", cwd=tmp_path).stderr
        text = (tmp_path / "job.jsonl").read_text()
        assert "resuming after" in said and text.startswith(stored)
        assert [line["source"] for line in lines_of(text)] == [f"photos/{p.name}" for p in pictures]


def test_the_fuzz_target_takes_checkpoints(data, stopped):
    seeds = data / "released/job.jsonl.resume", stopped / "out.jsonl.resume", stopped / "out.jsonl"
    assert execute(BUILD / "fuzz_checkpoint", *seeds).stderr == ""
