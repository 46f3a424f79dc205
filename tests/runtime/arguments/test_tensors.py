import gc

import numpy as np
import pytest
import torch

import tileexplore as te
from tileexplore import dtypes
from tileexplore.runtime.arguments.tensors import describe


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OldDLPack(OnlyDLPack):
    def __dlpack__(self):
        return self.array.__dlpack__()


@pytest.mark.parametrize("wrap", [lambda tensor: tensor, OnlyDLPack, OldDLPack], ids=["torch", "new", "old"])
@pytest.mark.parametrize("dtype", dtypes.ALL, ids=str)
def test_torch_memory_is_shared(dtype, wrap):
    tensor = (torch.arange(24).reshape(4, 6) % 5).to(getattr(torch, dtype.name))[1:, ::2].T
    if "float8" in dtype.name and wrap in (OnlyDLPack, OldDLPack) and torch.__version__ < "2.10":
        pytest.skip("this torch exports no fp8")
    array = describe(wrap(tensor)).as_array()
    assert array.dtype == dtype.dtype
    assert array.astype(np.float32).tolist() == tensor.float().tolist()
    array[...] = 1
    assert tensor.float().sum() == 9


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDLPack])
def test_numpy_views_keep_their_elements_and_protection(wrap):
    if wrap is OnlyDLPack and np.lib.NumpyVersion(np.__version__) < "2.1.0":
        pytest.skip("this NumPy exports no read-only array")
    array = np.arange(24.0).reshape(4, 6)[::-1, 1::2]
    np.testing.assert_array_equal(describe(wrap(array)).as_array(), array)
    assert describe(wrap(array)).writable
    array.flags.writeable = False
    assert not describe(wrap(array)).writable
    assert describe(wrap(np.array(2.5))).as_array()[()] == 2.5


def test_a_view_keeps_its_memory_alive():
    array = describe(OnlyDLPack(np.full(2**18, 7.0))).as_array()
    gc.collect()
    np.zeros(2**18)
    assert (array == 7).all()


def test_parameters_that_need_gradients():
    assert describe(torch.nn.Parameter(torch.ones(3))).as_array().tolist() == [1, 1, 1]


def test_meta_tensors_have_facts_but_no_data():
    tensor = describe(torch.empty(4, 8, device="meta").T)
    assert (tensor.shape, tensor.strides, tensor.has_data) == ((8, 4), (1, 8), False)


def test_a_layout_view_is_its_buffer_and_descriptor():
    view = te.layout.make_naive_tensor_view(np.arange(100.0), [3, 4], [8, 1])
    tensor = describe(view)
    assert tensor.shape == (view.get_buffer_view().buffer_size,)
    assert tensor.descriptor is view.get_tensor_descriptor()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: np.ones(4, ">f4"), "native byte order"),
        (lambda: np.zeros(17, np.uint8)[1:].view(np.float32), "multiple of its 4-byte"),
        (lambda: np.zeros(4, [("a", "f4"), ("b", "i2")])["a"], r"whole 4-byte elements, got \(6,\)"),
        (lambda: np.ones(4, np.complex64), "got complex64"),
        (lambda: np.array(["a"]), "one of the dtypes"),
        (lambda: np.ma.masked_array([1.0, 2.0], [0, 1]), "masked"),
        (lambda: torch.ones(4, dtype=torch.complex64).conj(), "got torch.complex64"),
        (lambda: torch.ones(4, dtype=torch.complex64).conj().imag, "resolve_neg"),
        (lambda: torch.eye(3).to_sparse(), "must be dense"),
        (lambda: OnlyDLPack(np.ones(4, np.complex64)), "got complex64"),
        (lambda: OnlyDLPack(np.ones(4, ">f4")), "cannot be shared"),
        (lambda: te.layout.make_naive_tensor_view_packed([1.0, 2.0], [2]), "of a list"),
    ],
)
def test_what_would_be_misread_is_refused(make, message):
    with pytest.raises(te.ArgumentError, match=message):
        describe(make())


class Declining(OnlyDLPack):
    """Is offered DLPack 1.0, and gives a capsule with no read-only flag, as JAX does."""

    def __dlpack__(self, **options):
        return self.array.__dlpack__()


def producer(base=Declining, **members):
    return type("Producer", (base,), members)(np.ones(4))


def locked(self, dtype=None, copy=None):
    return np.broadcast_to(self.array, 4)


@pytest.mark.parametrize(
    ("array", "is_writable"),
    [
        (producer(), False),
        (producer(__setitem__=None), True),
        (producer(__setitem__=None, __array__=locked), False),
        (producer(__array__=lambda self, dtype=None, copy=None: self.array), True),
        (producer(OldDLPack, __getitem__=None), False),
        (producer(OnlyDLPack, __module__="jax._src.array"), False),
        (producer(OnlyDLPack, __cuda_array_interface__={"typestr": "<V2", "data": (0, True)}), False),
    ],
)
def test_immutable_producers(array, is_writable):
    assert describe(array).writable == is_writable


@pytest.mark.parametrize("platform", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float8_e4m3fn"])
def test_jax_arrays_are_inputs_and_never_outputs(platform, dtype, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    x = jax.device_put(np.ones((4, 8), getattr(te, dtype).dtype), jax.devices(platform)[0])
    y = torch.zeros(4, 8, device="cuda" if platform == "gpu" else "cpu")
    te.kernels.add(x, y + 2, y)
    assert (y == 3).all()
    for output in (x, OnlyDLPack(x)):
        with pytest.raises(te.ArgumentError, match="read-only or immutable"):
            te.kernels.add(y, y, output)
    assert (np.asarray(x) == 1).all()


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore:Accessing the data pointer")
def test_views_of_tensors_that_hold_no_memory():
    with torch._subclasses.FakeTensorMode():
        fake = torch.empty(8)[2:]
    freed = torch.empty(8)[2:]
    freed.untyped_storage().resize_(0)
    assert not describe(fake).has_data and not describe(freed).has_data
