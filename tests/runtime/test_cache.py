import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tileexplore.codegen.cuda.nvrtc import Binary
from tileexplore.runtime import cache

BINARY = Binary(cubin=bytes(range(256)), ptx="// größe", log="ptxas info")


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEEXPLORE_CACHE", str(tmp_path / "new" / "cache"))
    return tmp_path / "new" / "cache"


def test_round_trip():
    assert cache.read("a") is None
    cache.write("a", BINARY)
    assert cache.read("a") == BINARY


def test_any_damage_is_a_miss_and_is_mended():
    cache.write("a", BINARY)
    (path,) = cache.entries()
    good = path.read_bytes()
    for position in range(0, len(good), 7):
        for bad in (good[:position], good[:position] + bytes([good[position] ^ 1]) + good[position + 1 :]):
            path.write_bytes(bad)
            assert cache.read("a") is None
    cache.write("a", BINARY)
    assert cache.read("a") == BINARY


def test_another_version_or_key_is_a_miss():
    cache.write("a", BINARY)
    (path,) = cache.entries()
    path.with_stem("b").write_bytes(path.read_bytes())
    path.write_bytes(path.read_bytes().replace(b"binary 1", b"binary 2"))
    assert cache.read("a") is None and cache.read("b") is None


def test_readers_never_see_half_of_a_write():
    binaries = [Binary(cubin=os.urandom(50_000), ptx="", log=str(n)) for n in range(4)]

    def work(binary):
        for _ in range(15):
            cache.write("a", binary)
            assert cache.read("a") in binaries

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, binaries))
    assert len(cache.entries()) == 1


def test_an_unusable_directory_is_only_a_miss(directory):
    directory.parent.write_text("a file is in the way")
    cache.write("a", BINARY)
    assert cache.read("a") is None


def test_the_least_recently_used_leave_and_strangers_stay(directory, monkeypatch):
    for age, key in enumerate("abc"):
        cache.write(key, BINARY)
        os.utime(directory / f"{key}.tebin", (age, age))
    (directory / "notes.txt").write_bytes(bytes(10_000))
    monkeypatch.setattr(cache, "MAX_BYTES", 3 * cache.entries()[0].stat().st_size)
    cache.read("a")
    cache.write("d", BINARY)
    assert sorted(path.stem for path in directory.iterdir()) == ["a", "c", "d", "notes"]
