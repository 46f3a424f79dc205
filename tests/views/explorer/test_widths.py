import pytest

import tileexplore as te


@te.kernel
def to_float8(X, Y):
    for i in te.grid(te.cdiv(X.shape[0], 2048)):
        x = te.load(X, (i * 2048,), (2048,))
        te.store(Y, (i * 2048,), x * 2)


@pytest.mark.browser
def test_the_switch_changes_the_width_of_the_store(page, expect, tmp_path):
    tensors = te.spec((4096,), te.float32), te.spec((4096,), te.float8_e4m3fn)
    te.explore(to_float8, *tensors, decouple=[True, False]).save(tmp_path / "widths.html")
    page.goto((tmp_path / "widths.html").as_uri())
    page.get_by_role("tab", name="Widths").click()
    after = page.get_by_role("row").filter(has_text="store").get_by_role("cell").last
    expect(after).to_have_text("16 × 1 B")
    page.get_by_role("switch").click()
    expect(after).to_have_text("4 × 1 B")
