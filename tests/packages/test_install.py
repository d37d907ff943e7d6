"""What `cmake --install` and `make package` give."""

import os
import re
import shutil
import tarfile

import pytest
from support.frame_tasks import write_frame_model
from support.manual import examples, shell
from support.places import BUILD, ROOT, besra, execute

VERSION = besra("--version").stdout.split()[1]


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def test_the_shared_library_is_versioned_small_and_needs_only_libc(prefix):
    library = next(prefix.rglob("libbesra.so")).resolve()
    header = execute("readelf", "-d", library).stdout
    assert library.name == f"libbesra.so.{VERSION}" and "soname: [libbesra.so.0]" in header
    needed = set(re.findall(r"Shared library: \[(\w+)", header))
    assert needed <= {"libc", "libm", "libdl", "libpthread", "ld"}
    assert library.stat().st_size < 25e6


@pytest.mark.parametrize("compiler", ["cc -xc -std=c99", "c++ -xc++ -std=c++11"])
def test_each_header_compiles_alone(prefix, compiler):
    assert files_in(prefix / "include") == files_in(ROOT / "include")
    flags = "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only"
    for header in (prefix / "include").rglob("*.h"):
        execute(*compiler.split(), *flags, "-I", prefix / "include", header)


def test_the_manuals_program_builds_in_each_way(prefix, workplace):
    (workplace / "find.c").write_text(*examples("c.md", "c"))
    (project,) = examples("c.md", "cmake")
    static = project.replace("besra::besra", "besra::besra_static")
    by_cmake, by_pkg_config = examples("c.md", "sh")
    folder = next(prefix.rglob("libbesra.so")).parent
    found_by_hand = {"PKG_CONFIG_PATH": str(folder / "pkgconfig"), "LD_LIBRARY_PATH": str(folder)}
    (workplace / "find.c").with_suffix(".cpp").symlink_to("find.c")
    for lists, script, env, program, is_shared in [
        (project, by_cmake, {"CMAKE_PREFIX_PATH": str(prefix)}, "build/find", True),
        (static, by_cmake, {"CMAKE_PREFIX_PATH": str(prefix)}, "build/find", False),
        ("", by_pkg_config, found_by_hand, "find", True),
        ("", by_pkg_config.replace("cc find.c", "c++ find.cpp"), found_by_hand, "find", True),
    ]:
        (workplace / "CMakeLists.txt").write_text(lists)
        assert shell(script, env=env).stdout.endswith("dog 0.96 [10, 20, 70, 60]\n")
        assert ("libbesra" in execute("readelf", "-d", program).stdout) == is_shared
    assert (
        execute("pkg-config", "--modversion", "besra", env=found_by_hand).stdout == VERSION + "\n"
    )


def test_the_kits_example_builds_in_each_way(prefix, workplace):
    execute("ffmpeg", "-loop", "1", "-i", "dog.jpg", "-frames:v", "2", "video.mp4")
    expected = execute(BUILD / "example_video", "model.cfg", "video.mp4").stdout
    assert "0.04 s: class 0" in expected
    shutil.copy(prefix / "share/doc/besra/examples/video.c", "find.c")
    (project,) = examples("c.md", "cmake")
    (workplace / "CMakeLists.txt").write_text(project.replace("besra::besra", "besra::kit"))
    folder = next(prefix.rglob("libbesra-kit.so")).parent
    for script, env in [
        ("cmake -B . && cmake --build .", {"CMAKE_PREFIX_PATH": str(prefix)}),
        (
            "cc find.c $(pkg-config --cflags --libs besra-kit) -o find",
            {"PKG_CONFIG_PATH": str(folder / "pkgconfig"), "LD_LIBRARY_PATH": str(folder)},
        ),
    ]:
        shell(script, env=env)
        assert execute("./find", "model.cfg", "video.mp4", env=env).stdout == expected
        assert str(folder) in re.search("libbesra-kit.*", execute("ldd", "find", env=env).stdout)[0]
        os.remove("find")


def test_the_man_page_has_every_option(prefix):
    page = prefix / "share/man/man1/besra.1"
    done = execute("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n", page)
    assert done.stderr == ""
    commands = re.findall(r"^  (\w+)  ", besra("--help").stdout, re.M)
    sections = dict(zip(commands, re.split(r"^   besra \w+$", done.stdout, flags=re.M)[1:]))
    assert len(sections) == len(commands) > 8
    for command, section in sections.items():
        for option in re.findall(r"^  (--\S+)", besra(command, "--help").stdout, re.M):
            assert option in section


# Each completes the line in $LINE. zsh's own two functions work only at a terminal.
COMPLETERS = {
    "bash": """source $SHARE/bash-completion/completions/besra
        read -a COMP_WORDS <<<"$LINE"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _besra besra "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; printf '%s\\n' "${COMPREPLY[@]}" """,
    "zsh": """fpath=($SHARE/zsh/site-functions); autoload _besra; words=(${=LINE}); CURRENT=$#words
        compadd() { shift; print -l -- ${(M)@:#$words[-1]*} }; _files() { print -l $words[-1]*(N) }
        _besra""",
    "fish": 'source $SHARE/fish/vendor_completions.d/besra.fish; complete -C "$LINE" | cut -f1',
}


@pytest.mark.parametrize("name", COMPLETERS)
def test_completions(prefix, workplace, name):
    for line, expected in {
        "besra det": ["detect"],
        "besra detect --save-": ["--save-crops", "--save-dataset", "--save-labels", "--save-maps"],
        "besra detect --format js": ["jsonl"],
        "besra detect --device cu": ["cuda"],
        "besra bench -m yolov7": ["yolov7"],
        "besra detect --quiet dog.j": ["dog.jpg"],
        "besra completions z": ["zsh"],
    }.items():
        env = {"SHARE": str(prefix / "share"), "LINE": line, "HOME": str(workplace)}
        flags = ["--no-config"] if name == "fish" else []
        done = execute(name, *flags, "-c", COMPLETERS[name], env=env)
        assert (sorted(done.stdout.split()), done.stderr) == (expected, ""), line


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    execute("cpack", "-B", folder, cwd=BUILD)
    (deb,), (tarball,) = folder.glob("*.deb"), folder.glob("*.tar.gz")
    return deb, tarball


def test_packages_hold_the_installed_files(prefix, packages, workplace):
    deb, tarball = packages
    execute("dpkg-deb", "-x", deb, "deb")
    with tarfile.open(tarball) as archive:
        archive.extractall("tar")
    (unpacked,) = (workplace / "tar").iterdir()
    assert files_in(unpacked) == files_in(prefix)
    in_debian = {name.replace("site-functions", "vendor-completions") for name in files_in(prefix)}
    assert files_in(workplace / "deb/usr") == in_debian
    assert execute("dpkg-deb", "-f", deb, "Version").stdout == VERSION + "\n"
    for root in (unpacked, workplace / "deb/usr"):
        assert "dog" in execute(root / "bin/besra", "detect", "-m", "model.cfg", "dog.jpg").stdout


def test_the_deb_brings_every_library_that_is_linked_or_loaded(prefix, packages):
    def package_names(*command):
        return set(re.findall(r"[\w.+-]+", execute(*command).stdout))

    depends = package_names("dpkg-deb", "-f", packages[0], "Depends")
    recommends = package_names("dpkg-deb", "-f", packages[0], "Recommends")
    if "ffmpeg" in recommends:
        recommends |= package_names("dpkg-query", "-W", "-f", "${Depends}", "ffmpeg")
    kit = next(prefix.rglob("libbesra-kit.so"))
    linked = set(re.findall(r"Shared library: \[(.*)\]", execute("readelf", "-d", kit).stdout))
    named = set(re.findall(r"lib[\w-]+\.so\.\d+", kit.read_bytes().decode("latin-1")))
    ours_or_nvidias = "libbesra", "libcuda", "libnvjpeg", "libnvcuvid"
    libraries = {name for name in named if not name.startswith(ours_or_nvidias)}
    assert libraries & linked and libraries - linked
    for library in libraries:
        owners = re.findall(r"^[^:]+", execute("dpkg-query", "-S", f"*/{library}").stdout, re.M)
        assert set(owners) & (depends if library in linked else depends | recommends), library


def test_the_manuals_job_on_two_devices(prefix, workplace):
    command = examples("scale-out.md", "sh")[0].replace("cuda:0,cuda:1", "cpu,cpu")
    assert "4 pictures" in shell(f"{prefix}/bin/{command}").stderr


def test_the_commands_for_those_who_migrate(prefix, workplace):
    execute("ffmpeg", "-loop", "1", "-i", "dog.jpg", "-frames:v", "3", "video.mp4")
    shutil.copy("model.weights", "best.weights")
    (workplace / "coco.data").write_text("classes=3\nnames=model.names\n")
    (workplace / "train.txt").write_text("dog.jpg\n")
    (workplace / "labels").mkdir()
    (workplace / "labels/dog.txt").write_text("0 0.1875 0.375 0.09375 0.125\n")
    shutil.copy("video.mp4", "in.mp4")
    shutil.copy("dog.jpg", "beach.jpg")
    for name, task in {"modnet": "matte", "monodepth2": "depth", "shelfnet": "semantic"}.items():
        write_frame_model(workplace, task).rename(f"{name}.onnx")
    # These need a camera, COCO or a model of a special kind, so only their options are looked up.
    not_run = (
        "/dev/video0|val2017|calib_images|frozen_inference_graph|prototxt|ddd.onnx|centertrack"
    )
    page = (prefix / "share/doc/besra/docs/migrating.md").read_text()
    ours = [row.split("|")[2] for row in page.splitlines() if row.startswith("| ")]
    commands = re.findall("`(besra [^`]*)`", " ".join(ours))
    commands = [command for command in commands if not re.search(not_run, command)]
    assert len(commands) > 10
    for command in commands:
        # Only the options are checked, so any Darknet model will do.
        command = command.replace("yolov4.cfg", "model.cfg")
        shell(command, env={"PATH": f"{prefix}/bin:{os.environ['PATH']}"})
    known = set(re.findall(r"--[\w-]+", besra("manual").stdout.replace("\\-", "-")))
    assert set(re.findall(r"--[\w-]+", " ".join(ours))) <= known
