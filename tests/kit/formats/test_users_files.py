"""Besra replaces only what it wrote itself and nobody has changed since."""

import json
import os
import stat
import threading

import numpy as np
import pytest
from PIL import Image
from support.outputs import contents
from support.places import besra, execute
from support.program import full_disk, number_of, numbered_picture, start, write_numbered

OUTPUTS = {
    "-o": ("out/r.csv", "out/r.csv"),
    "--save": ("out", "out/a.png"),
    "--save-labels": ("out", "out/a.txt"),
    "--save-crops": ("out", "out/class 0/a_0.jpg"),
}

# File systems that lack extended attributes and unnamed files; and also fine times, as FAT does.
PLAIN_FILE_SYSTEM = """
#define _GNU_SOURCE
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>
static int refuse(int cause) { errno = cause; return -1; }
int fsetxattr() { return refuse(ENOTSUP); }
long fgetxattr() { return refuse(ENOTSUP); }
int renameat2() { return refuse(EINVAL); }
int futimens(int file, void *times) {
    return getenv("COARSE") ? 0 : syscall(SYS_utimensat, file, 0, times, 0);
}
int open(const char *path, int flags, int mode) {
    return flags & 020000000 ? refuse(ENOTSUP) : syscall(SYS_openat, -100, path, flags, mode);
}
"""


@pytest.fixture(scope="module")
def plain_file_system(tmp_path_factory):
    library = tmp_path_factory.mktemp("preload") / "plain.so"
    execute("cc", "-shared", "-fPIC", "-o", library, "-xc", "-", input=PLAIN_FILE_SYSTEM)
    return {"LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0"}


@pytest.fixture(autouse=True)
def picture(tmp_path):
    return write_numbered(tmp_path / "in/a.png", 0)


@pytest.mark.parametrize("flag", OUTPUTS)
def test_the_rule(run, picture, tmp_path, flag):
    command = ["in", flag, OUTPUTS[flag][0]]
    path = tmp_path / OUTPUTS[flag][1]
    path.parent.mkdir(parents=True)
    path.write_text("the user's")
    assert "--overwrite" in run(*command, expect=1).stderr
    assert list(contents(tmp_path / "out").values()) == [b"the user's"]
    run(*command, "--overwrite")
    first = path.read_bytes()
    path.chmod(0o600)
    Image.new("RGB", (128, 64), "red").save(picture)
    run(*command, env={"HOME": "/absent"})
    assert path.read_bytes() != first and stat.S_IMODE(path.stat().st_mode) == 0o600
    before, edited = path.stat(), b"#" + path.read_bytes()[1:]
    path.write_bytes(edited)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    run(*command, expect=1)
    assert path.read_bytes() == edited


@pytest.mark.parametrize("flag", OUTPUTS)
@pytest.mark.parametrize("target", ["theirs", "absent"])
def test_nothing_is_written_through_a_link(run, tmp_path, flag, target):
    path = tmp_path / OUTPUTS[flag][1]
    path.parent.mkdir(parents=True)
    (tmp_path / "theirs").write_text("the user's")
    path.symlink_to(tmp_path / target)
    assert "symbolic link" in run("in", flag, OUTPUTS[flag][0], expect=1).stderr
    run("in", flag, OUTPUTS[flag][0], "--overwrite")
    assert not path.is_symlink() and not (tmp_path / "absent").exists()
    assert (tmp_path / "theirs").read_text() == "the user's"


@pytest.mark.parametrize("has_fine_times", [True, False])
def test_the_rule_without_extended_attributes(run, tmp_path, plain_file_system, has_fine_times):
    state = {"XDG_STATE_HOME": str(tmp_path / "state")}
    env = {**plain_file_system, **state, **({} if has_fine_times else {"COARSE": "1"})}
    command = ["in", "-o", "out/r.csv", "--save", "out", "--save-labels", "out"]
    run(*command, env=env)
    run(*command, "--conf", 1, env=env)
    assert set(contents(tmp_path / "out")) == {"r.csv", "a.png", "a.txt"}
    assert not os.listxattr(tmp_path / "out/a.txt")
    assert (tmp_path / "state").exists() != has_fine_times
    (tmp_path / "out/a.txt").write_text("1 0.5 0.5 0.1 0.1\n")
    assert "a.txt: exists" in run(*command, env=env, expect=1).stderr


def test_ground_truth_stops_the_job_before_anything_is_written(run, tmp_path):
    write_numbered(tmp_path / "in/b.png", 1)
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/b.txt").touch()  # It says that the picture has no objects.
    before = contents(tmp_path)
    done = run("in", "--save-labels", "labels", "--save", "out", "-o", "r.csv", expect=1)
    assert "b.txt: exists" in done.stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize("flag", ["--output", "--save", "--save-labels", "--save-crops"])
def test_an_address_is_no_output(run, tmp_path, flag):
    before = sorted(tmp_path.iterdir())
    done = run("in", flag, "rtmp://me:SECRET@127.0.0.1/live", expect=2)
    assert "rtmp://***@127.0.0.1/live: is an address" in done.stderr
    assert sorted(tmp_path.iterdir()) == before


def test_no_input_is_overwritten(run, tmp_path):
    for number, name in enumerate(["in/a-2.png", "other/a.png"]):
        write_numbered(tmp_path / name, number + 1)
    (tmp_path / "list.txt").write_text("other/a.png\nin/a.png\nin/a-2.png\n")
    (tmp_path / "model.names").write_text("a\nb\nc\n")
    (tmp_path / "link").symlink_to("in")
    (tmp_path / "soft").symlink_to("model.weights")
    os.link(tmp_path / "in/a.png", tmp_path / "hard")
    os.link(tmp_path / "model.cfg", tmp_path / "r.resume")
    before = contents(tmp_path)
    run("list.txt", "--save", "link", "--overwrite")
    run("-", "--save", "in", "--overwrite", input="other/a.png\nin/a.png\n")
    for name in "list.txt", "model.cfg", "model.weights", "model.names", "soft", "hard", "r":
        assert "overwrite an input" in run("list.txt", "-o", name, "--overwrite", expect=2).stderr
    assert before.items() < contents(tmp_path).items()


def test_only_earlier_outputs_are_left_out_of_a_folder(run, tmp_path):
    original = write_numbered(tmp_path / "in/2023/b.png", 1).read_bytes()
    first = run("in", "--save", "in/2023").stdout
    assert "in/2023/b.png" in first and run("in", "--save", "in/2023").stdout == first
    assert (tmp_path / "in/2023/b.png").read_bytes() == original
    assert "in/2023/a.png" in run("in").stdout
    assert "in/2023/2023/b.png" in run("in/2023/2023", "--save", "in").stdout


def test_earlier_results_stay_until_there_are_new_ones(run, folder, tmp_path):
    run("in/a.png", "-o", "r.csv")
    before = contents(tmp_path)
    run("mistyped.png", "-o", "r.csv", expect=1)
    run("in", "-o", "r.csv", "--classes", "mistyped", expect=2)
    run("in/a.png", "in/a.png", "-o", "r.csv", expect=1, **full_disk(50))
    assert contents(tmp_path) == before


def test_a_file_in_the_checkpoint_s_place_is_kept(run, tmp_path):
    (tmp_path / "my.resume").write_text("Ten years of C")
    assert "my.resume: exists" in run("in", "-o", "my", expect=1).stderr
    assert (tmp_path / "my.resume").read_text() == "Ten years of C"


def test_results_go_to_devices_pipes_and_empty_files(spotter, run, tmp_path):
    command = ["in", "--format", "jsonl", "-o"]
    expected = run(*command, "/dev/stdout").stdout
    assert number_of(json.loads(expected)) == 0
    assert run(*command, "/dev/null").stdout == ""
    (tmp_path / "empty").touch()
    run(*command, "empty")
    assert (tmp_path / "empty").read_text() == expected
    with open(tmp_path / "empty", "a") as file:
        start(
            "detect", "-m", spotter, *command, "/dev/stdout", stdout=file, cwd=tmp_path
        ).communicate()
    assert (tmp_path / "empty").read_text() == 2 * expected
    os.mkfifo(tmp_path / "pipe")
    received = []
    reader = threading.Thread(
        target=lambda: received.append((tmp_path / "pipe").read_text()), daemon=True
    )
    reader.start()
    run(*command, "pipe")
    reader.join()
    assert received == [expected]


def test_two_jobs_at_once_leave_whole_files(spotter, run, folder, tmp_path):
    run("in", "--save", "alone")
    jobs = [start("detect", "-m", spotter, "in", "--save", "both", cwd=tmp_path) for _ in range(2)]
    said = [job.communicate()[1] for job in jobs]
    assert [job.returncode for job in jobs] == [0, 0], said
    assert contents(tmp_path / "both") == contents(tmp_path / "alone")


def test_run_keeps_to_the_rule(spotter, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((1, 3, 32, 64), "f4"))
    np.save(tmp_path / "output0.npy", np.ones((1, 3, 32, 64), "f4"))
    command = ["run", "-m", spotter, "--output-dir", ".", "--input"]
    assert "--overwrite" in besra(*command, "x.npy", cwd=tmp_path, expect=1).stderr
    assert (
        "an input" in besra(*command, "output0.npy", "--overwrite", cwd=tmp_path, expect=1).stderr
    )
    assert np.load(tmp_path / "output0.npy").all()
    besra(*command, "x.npy", "--overwrite", cwd=tmp_path)
    besra(*command, "x.npy", cwd=tmp_path)


def test_calibrate_keeps_to_the_rule(spotter, tmp_path):
    (tmp_path / "notes").write_text("the user's")
    before = contents(tmp_path)
    command = ["calibrate", "-m", spotter, "--images", "in", "-o"]
    assert "--overwrite" in besra(*command, "notes", cwd=tmp_path, expect=1).stderr
    for name in "in/a.png", "model.weights":
        assert "an input" in besra(*command, name, "--overwrite", cwd=tmp_path, expect=1).stderr
    assert contents(tmp_path) == before


def test_a_video_s_outputs_keep_to_the_rule(run, tmp_path):
    frames = [Image.fromarray(numbered_picture(number)) for number in range(3)]
    frames[0].save(tmp_path / "v.gif", save_all=True, append_images=frames[1:], duration=40)
    command = ["v.gif", "--save", "out", "--save-labels", "out"]
    for name in "v.gif.mp4", "v.gif.frames/000002.txt":
        run(*command, "--overwrite")
        run(*command)
        (tmp_path / "out" / name).write_text("the user's")
        before = contents(tmp_path)
        assert f"{name}: exists" in run(*command, "--conf", 1, expect=1).stderr
        assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "options", [["--tls-trust"], ["--places"], ["--preview=0", "--api-key-file"]]
)
def test_a_file_that_an_option_reads_is_never_replaced(spotter, videos, tmp_path, options):
    mine, text = tmp_path / "mine", '{"gate": [[0, 9], [60, 9]]}'
    mine.write_text(text)
    command = ("detect", "-m", spotter, videos / "a.ts", *options, mine, "-o", mine, "--overwrite")
    assert "would overwrite an input" in besra(*command, expect=2).stderr
    assert mine.read_text() == text


def test_an_rtmp_stream_key_is_not_shown(spotter):
    done = besra("detect", "-m", spotter, "rtmp://127.0.0.1:1/live/SECRET?a=SECRET", expect=1)
    assert "rtmp://127.0.0.1:1/live/***" in done.stderr and "SECRET" not in done.stderr
