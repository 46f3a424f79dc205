"""What a reader does in each picture, whether it is in a saved page or live."""

from support.browser import cell_color, cell_position, click_cell, grid, hover_cell
from tests.views import samples


def status(root):
    return root.get_by_role("status")


def node_value(root, name):
    return root.locator(f'[data-node="{name}"] .te-now')


def use_distribution(root, expect):
    hover_cell(root, "tile", 70, 229)
    expect(status(root)).to_have_text("element (70, 229) thread 73 warp 1 lane 9 register 109 y (1, 2, 3, 1)")
    expect(node_value(root, "y2")).to_have_text("3")
    expect(root.locator(".te-lens:visible")).to_have_count(1)
    mine, other = (cell_color(root, "tile", 2, col) for col in (2, 10))
    assert mine == other
    click_cell(root, "threads", 0, 0)
    expect(status(root)).to_have_text("thread 0 warp 0 lane 0 holds 256 elements")
    assert cell_color(root, "tile", 2, 2) == mine != cell_color(root, "tile", 2, 10)
    root.get_by_role("button", name="register").click()
    assert cell_color(root, "tile", 194, 194) != mine


def use_descriptor(root, expect):
    hover_cell(root, "logical", 7, 5)
    expect(status(root)).to_contain_text("element (7, 5) offset 10 shared with (1, 8) (2, 7)")
    for hidden, value in enumerate(samples.im2col.calculate_hidden_index([7, 5])):
        expect(node_value(root, hidden)).to_have_text(str(value))
    hover_cell(root, "logical", 0, 1)
    expect(status(root)).to_contain_text("is padding")
    expect(root.locator(".te-flagged")).to_have_count(1)
    click_cell(root, "memory", 0, 6)
    root.locator(".te-title").hover()
    expect(status(root)).to_have_text("offset 6 not reached")
    expect(root.locator("math mfrac").first).to_be_visible()


def use_window(root, expect):
    click_cell(root, "tensor", 2 + 7, 2 + 6)  # past the margin
    expect(status(root)).to_have_text("element (7, 6) offset 146 value 1146 thread 5 register 2 access 1")
    canvas = grid(root, "tensor")
    canvas.page.mouse.down()
    canvas.hover(position=cell_position(canvas, 2 + 9, 2 + 9))
    canvas.page.mouse.up()
    root.get_by_role("button", name="Back").click()
    expect(status(root)).to_have_text(
        "origin (4, 7) access 0 thread 5 registers 0 1 elements (5, 9) (5, 10) offset 109"
    )
    hover_cell(root, "tensor", 2, 2 + 21)
    expect(status(root)).to_contain_text("value 1021 is outside the tensor, yet reads memory")


def use_sweep(root, expect):
    hover_cell(root, "tile", 5, 3)
    expect(status(root)).to_have_text("element (5, 3) thread 5 register 3 call 1")
    root.get_by_role("button", name="Next").click()
    expect(status(root)).to_have_text("call 1 thread 0 registers 1 3 elements (0, 1) (4, 1)")


def use_curve(root, expect):
    click_cell(root, "curve", 5, 9)
    expect(status(root)).to_have_text("element (5, 9) access 21 starts at (5, 8) next step (0, -4)")
    root.get_by_role("button", name="Play").click()
    expect(status(root)).to_have_text("access 23 starts at (5, 0)")


def use_panel(root, expect):
    root.get_by_role("slider", name="pitch").fill("30")  # beyond what a notebook's HTML stores
    expect(root).to_contain_text("onto 114 elements")
    click_cell(root, "logical", 2, 1)
    expect(status(root)).to_have_text("element (2, 1) offset 73")


USES = {
    "samples.rmsnorm": use_distribution,
    "samples.im2col": use_descriptor,
    "samples.window": use_window,
    "samples.sweep": use_sweep,
    "samples.curve": use_curve,
    "te.show(samples.pitched, pitch=range(6, 40))": use_panel,
}
