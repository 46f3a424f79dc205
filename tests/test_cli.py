import io
import json
import os
import re
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import suppress
from importlib.util import find_spec

import pytest

from tests.bench.samples import results, timed
from tileexplore import cli, course
from tileexplore.codegen.cuda.toolkit import find_program
from tileexplore.console import say
from tileexplore.runtime.cuda import driver
from tileexplore.runtime.reports import doctor


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(driver, "why_unavailable", lambda: "there is none")


def statuses(output):
    return {line.split()[1]: line.split()[0] for line in output.splitlines()}


def test_options_are_literals_or_strings():
    assert cli.option("BN=128,256") == ("BN", [128, 256])
    assert cli.option("order=row,8") == ("order", ["row", 8])
    assert cli.option("persistent=true,False") == ("persistent", [True, False])
    assert cli.option("swizzle=none") == ("swizzle", ["none"])
    assert cli.option("TILE=(4,8),(2, 16)") == ("TILE", [(4, 8), (2, 16)])
    assert cli.option("odd={[]}") == ("odd", ["{[]}"])


def test_an_option_given_twice_keeps_all_its_values(monkeypatch):
    monkeypatch.setattr(cli, "_bench", lambda args: args.option)
    options = cli.main(["bench", "--option=BN=64", "--option=stages=2", "--option=BN=128,256"])
    assert options == [("BN", [64, 128, 256]), ("stages", [2])]


@pytest.mark.parametrize("arguments", [[], ["bench", "gemm", "--option", "BN"]])
def test_bad_usage(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli.main(arguments)
    assert "usage:" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("bench gemm", "timing needs a GPU, but there is none"),
        ("bench conv", "got 'conv'"),
        ("bench gemm --shape 4 4", "is M N K, got (4, 4)"),
        ("bench gemm --dtype int8", "got int8"),
        ("bench gemm --column-major X", "only A, B, C can be column-major"),
        ("bench gemm --csv no/such.csv", "no such directory"),
        ("bench gemm --compare old.json new.json", "with two files nothing runs"),
        ("bench --plot a.png", "--plot needs --compare"),
        ("lab no/such/directory", "expected a directory"),
        ("lab --port 70000", "expected a port"),
    ],
)
def test_errors_are_one_line(no_gpu, capsys, arguments, message):
    assert cli.main(arguments.split()) == 1
    output = capsys.readouterr()
    assert message in output.err and output.err.count("\n") == 1 and not output.out


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (MemoryError(), 1, "tileexplore: out of memory\n"),
        (PermissionError(13, "Denied", "a.txt"), 1, "tileexplore: cannot use 'a.txt': denied\n"),
        (ImportError("failed to map"), 1, "tileexplore: a module did not load: failed to map\n"),
        (
            RuntimeError("can't start new thread"),
            1,
            "tileexplore: out of memory or processes, so a thread did not start\n",
        ),
        (BrokenPipeError(), 141, ""),
    ],
)
def test_what_the_system_refuses_is_one_line(monkeypatch, capsys, error, status, message):
    def fail(args):
        raise error

    monkeypatch.setattr(cli, "_docs", fail)
    assert (cli.main(["docs"]), capsys.readouterr().err) == (status, message)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("docs >/dev/full", 1, "tileexplore: input or output failed: no space left on device\n"),
        ("--version >/dev/full", 1, "tileexplore: input or output failed: no space left on device\n"),
        ("docs nothing 2>/dev/full", 1, ""),
        ("docs >&-", 0, ""),
    ],
)
def test_output_that_cannot_be_written(line, status, message):
    script = f'unset PYTHONUNBUFFERED; "$0" -m tileexplore {line}'
    done = subprocess.run(["sh", "-c", script, sys.executable], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (status, message)


def test_lab_says_where_it_cannot_write(monkeypatch, capsys, tmp_path):
    pytest.importorskip("jupyterlab")
    (tmp_path / "file").touch()
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(tmp_path / "file" / "runtime"))
    assert cli.main(["lab", str(tmp_path)]) == 1
    assert "not a directory. Set JUPYTER_RUNTIME_DIR" in capsys.readouterr().err


def test_lab_refuses_widgets_that_it_cannot_draw(monkeypatch, capsys, tmp_path):
    pytest.importorskip("jupyterlab")
    for name, version in {"ipywidgets": "7.7.2", "jupyterlab_widgets": "3.0.1"}.items():
        (folder := tmp_path / f"{name}-{version}.dist-info").mkdir()
        (folder / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("tileexplore.views.lab.serve", lambda config: None)
    assert cli.main(["lab", str(tmp_path)]) == 1
    assert "pip install -U ipywidgets" in capsys.readouterr().err


def test_a_course_folder_that_links_to_itself_is_reported(capsys, tmp_path):
    (tmp_path / course.FOLDER).symlink_to(tmp_path / course.FOLDER)
    assert cli._course_in(tmp_path) is None
    assert "The course is not up to date" in capsys.readouterr().err


def test_doctor_is_content_without_a_gpu(no_gpu, capsys):
    assert cli.main(["doctor"]) == 0
    found = statuses(capsys.readouterr().out)
    assert [found[name] for name in ("simulator", "NVRTC", "nvdisasm", "cache")] == ["ok"] * 4
    assert found["llvm"] == found["gfx942"] == ("ok" if find_spec("llvmlite") else "absent")
    assert found["tileir"] == ("ok" if find_program("tileiras") else "absent")
    assert found["GPU"] == found["driver"] == "absent"


def test_doctor_reports_a_wrong_result_and_goes_on(no_gpu, capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(doctor, "_DOUBLE", doctor._DOUBLE.replace("2 *", "3 *"))
    for slow in ("_nvrtc", "_nvdisasm"):
        monkeypatch.setattr(doctor, slow, str)
    monkeypatch.setattr(doctor, "_route", str)
    (tmp_path / "file").touch()
    monkeypatch.setenv("TILEEXPLORE_CACHE", str(tmp_path / "file"))
    assert cli.main(["doctor"]) == 1
    output = capsys.readouterr().out
    assert statuses(output)["simulator"] == "FAILED" and "set TILEEXPLORE_CACHE" in output


def ascii_output(monkeypatch):
    written = io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written, "ascii", write_through=True))
    return written


def test_letters_that_the_output_lacks_are_escaped(monkeypatch, tmp_path):
    written, path = ascii_output(monkeypatch), str(tmp_path / "results.json")
    say("größe")
    assert written.getvalue() == b"gr\\xf6\\xdfe\n"
    results(timed(10, θ=1)).save(path)
    assert cli.main(["bench", "--compare", path, path, "--plot", str(tmp_path / "plot.svg")]) == 0
    assert b"\\u03b8=1" in written.getvalue() and b"<svg" in (tmp_path / "plot.svg").read_bytes()


def address_once_listening(server, record):
    """The server writes its record before it listens."""
    for _ in range(3000):
        assert server.poll() is None
        with suppress(OSError, ValueError):
            found = json.loads(record.read_text())
            socket.create_connection(("127.0.0.1", found["port"])).close()
            return found["url"]
        time.sleep(0.1)
    pytest.fail("the server does not listen")


def test_lab_opens_the_course_and_asks_for_its_token(tmp_path):
    pytest.importorskip("jupyterlab")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    for name in ("jupyter_server_config.py", "jupyter_lab_config.py"):
        (tmp_path / name).write_text(
            'c.IdentityProvider.token = ""\nc.ServerApp.ip = "::1"\n'
            "c.LanguageServerManager.autodetect = False"  # which takes seconds
        )
    # jsonschema does without this module, whose import is half of the server's start.
    (tmp_path / "rfc3987_syntax.py").write_text("raise ImportError")
    places = dict.fromkeys(("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "PYTHONPATH"), str(tmp_path))
    environment = {**os.environ, **places}
    command = [sys.executable, "-m", "tileexplore", "lab", tmp_path, "--no-browser", "--allow-root"]
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    with subprocess.Popen([*command, f"--port={port}"], env=environment, stdout=subprocess.PIPE) as server:
        try:
            token = next(line for line in server.stdout if line.startswith(b"Token")).split()[1].decode()
            url = address_once_listening(server, tmp_path / f"jpserver-{server.pid}.json")
            assert url.startswith("http://127.0.0.1:")
            with pytest.raises(urllib.error.HTTPError, match="403"):
                fetch(f"{url}api/contents")
            assert b"jupyter_server_config.py" in fetch(f"{url}api/contents?token={token}").read()
            first = f"{course.FOLDER}/01_first_kernel.ipynb"
            assert (
                json.load(fetch(f"{url}api/contents/{first}?token={token}&content=0"))["type"] == "notebook"
            )
            page = fetch(f"{url}?token={token}")
            assert f"/lab/tree/{first}?" in page.url
            config = json.loads(
                re.search(r'id="jupyter-config-data".*?>(.*?)</', page.read().decode(), re.S)[1]
            )
            assert "@jupyterlab/apputils-extension:announcements" in config["disabledExtensions"]
        finally:
            server.terminate()


@pytest.mark.gpu
def test_doctor_and_bench_on_a_gpu(capsys):
    assert cli.main(["doctor"]) == 0
    assert statuses(capsys.readouterr().out)["GPU"] == "ok"
    assert cli.main(["bench", "gemm", "--shape", "256", "256", "256", "--option", "BN=64,128"]) == 0
    output = capsys.readouterr().out
    assert "cuBLAS" in output and "BN=64" in output and "BN=128" in output
