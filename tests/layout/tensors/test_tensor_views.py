import numpy as np
import pytest
import torch

from tests.layout.examples import Opaque, im2col, packed
from tileexplore import layout as L

STORAGE = {
    "numpy": lambda values: np.array(values, np.float32),
    "strided": lambda values: np.repeat(np.array(values, np.int32), 2)[::2],
    "list": list,
    "torch": lambda values: torch.tensor(values, dtype=torch.float32, requires_grad=True),
    "bfloat16": lambda values: torch.tensor(values, dtype=torch.bfloat16),
}


@pytest.mark.parametrize("make", STORAGE.values(), ids=STORAGE)
def test_a_buffer_reads_and_writes_its_data_in_place(make):
    data = make([0, 1, 2, 3, 4, 5, 6])
    buffer = L.make_buffer_view(data, 6, L.AddressSpace.GLOBAL, invalid_element_value=-1)
    assert buffer.data is data and buffer.get_address_space() is L.AddressSpace.GLOBAL
    assert [buffer.get(1, 2, True), buffer.get(1, 2, False), buffer.get(-1, 0, True)] == [3, -1, -1]
    assert buffer.get(4, 0, True, vector_size=4).tolist() == [4, 5, -1, -1]

    buffer.set(0, 0, False, 9)
    buffer.set(-1, 0, True, 9)
    buffer.set(4, 1, True, [50, 60], vector_size=2)
    buffer.update(L.MemoryOperation.ADD, 0, 0, True, 10, vector_size=2)
    buffer.update(L.MemoryOperation.ATOMIC_MAX, 2, 0, True, [7, 1], vector_size=2)
    buffer.scatter(L.MemoryOperation.ATOMIC_ADD, [4, 4], True, [10, 20])
    assert (data if isinstance(data, list) else data.tolist()) == [10, 11, 7, 3, 34, 50, 6]


@pytest.mark.parametrize("data", [np.zeros((2, 3)), torch.zeros(2, 3)], ids=["numpy", "torch"])
def test_data_is_never_copied(data):
    L.make_naive_tensor_view(data, [3, 2], [1, 3])[2, 0] = 7
    assert data[0, 2] == 7
    with pytest.raises(L.LayoutError, match="not contiguous"):
        L.make_buffer_view(data.T, 6)


def test_data_on_another_device_is_not_read():
    view = L.make_naive_tensor_view_packed(torch.empty(4, 4, dtype=torch.float16, device="meta"), [4, 4])
    assert "float16[16]" in repr(L.pad_tensor_view(view, [3, 3], [True, True]))


@pytest.mark.gpu
def test_a_view_of_a_cuda_tensor_reads_and_writes_in_place():
    data = torch.arange(6, device="cuda").to(torch.bfloat16)
    view = L.make_naive_tensor_view(data, [3, 2], [1, 3])
    view[2, 0] = 9
    assert view.to_numpy().tolist() == data.view(2, 3).T.tolist() == [[0, 3], [1, 4], [9, 5]]


def test_views_check_padding_only():
    data = np.arange(1, 13).reshape(3, 4)
    view = L.make_naive_tensor_view_packed(data, [3, 4])
    assert (view[0, 4], view[3, 0]) == (5, 0)
    padded = L.pad_tensor_view(view, [2, 3], [False, True])
    padded[0, 4] = 99
    assert padded.get_buffer_view() is view.get_buffer_view()
    np.testing.assert_array_equal(padded.to_numpy(), np.pad(np.arange(1, 13).reshape(3, 4), [(0, 0), (0, 2)]))


def test_a_views_validity_includes_its_buffer():
    view = L.TensorView(L.make_buffer_view(np.zeros(8), 5), packed(8))
    assert [view.offset_and_validity([Opaque(i)])[1].value for i in (4, 5)] == [True, False]


def test_a_convolution_through_im2col_matches_torch():
    generator = torch.Generator().manual_seed(0)
    image, weights = (torch.randn(shape, generator=generator) for shape in [(2, 5, 6, 3), (3, 3, 3, 4)])
    result = L.make_tensor_view(image, im2col(2, 5, 6, 3)).to_numpy() @ weights.reshape(27, 4).numpy()
    expected = torch.conv2d(image.permute(0, 3, 1, 2), weights.permute(3, 2, 0, 1), padding=1)
    np.testing.assert_allclose(result.reshape(2, 5, 6, 4), expected.permute(0, 2, 3, 1), atol=1e-4)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: L.make_buffer_view(np.zeros(4), 5), "buffer_size is 5, but data has only 4"),
        (lambda: L.make_buffer_view("abc", 3), "data must be"),
        (
            lambda: L.make_buffer_view(np.zeros(4, int), 4, invalid_element_value=np.nan),
            "invalid_element_value",
        ),
        (lambda: L.make_buffer_view(np.zeros(4), 4, "texture"), "address_space must be one of"),
        (lambda: L.make_buffer_view(np.zeros(4), 4).set(0, 0, True, [1, 2, 3], 2), r"shape \(2,\)"),
        (lambda: L.make_buffer_view(np.broadcast_to(0, 4), 4).set(0, 0, True, 1), "read-only"),
        (lambda: L.make_naive_tensor_view_packed(np.zeros(4), [2, 3]), "span 6 elements, but data has 4"),
    ],
)
def test_bad_arguments_are_named(act, message):
    with pytest.raises(L.LayoutError, match=message):
        act()
