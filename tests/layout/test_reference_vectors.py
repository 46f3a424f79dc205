"""Every vector recorded from ck_tile's C++ headers."""

import json
from pathlib import Path

import numpy as np
import pytest

from tileexplore import layout as L

CASES = json.loads((Path(__file__).parents[1] / "data" / "layout_cases.json").read_text())
FIELDS = (
    "rs_lengths",
    "hs_lengthss",
    "ps_to_rhss_major",
    "ps_to_rhss_minor",
    "ys_to_rhs_major",
    "ys_to_rhs_minor",
)


def cases(kind):
    return pytest.mark.parametrize("case", CASES[kind], ids=lambda case: case.get("name", kind))


def encoding(fields):
    return L.TileDistributionEncoding(**{name: fields[name] for name in FIELDS})


def distribution(fields):
    return L.make_static_tile_distribution(encoding(fields))


def transform(kind, lower_dims, upper_dims, **arguments):
    if kind == "right_pad":
        return L.PadTransform(left_pad=0, **arguments)
    if kind == "replicate":
        return L.ReplicateTransform(arguments["lengths"])
    return getattr(L, kind.title().replace("_", "") + "Transform")(**arguments)


def descriptor(steps):
    first = dict(steps[0])
    suffix = {"naive": "", "packed": "_packed", "aligned": "_aligned"}[first.pop("op")]
    desc = getattr(L, "make_naive_tensor_descriptor" + suffix)(**first)
    for step in steps[1:]:
        parts = step["transforms"]
        lower, upper = ([part[side] for part in parts] for side in ("lower_dims", "upper_dims"))
        desc = L.transform_tensor_descriptor(desc, [transform(**part) for part in parts], lower, upper)
    return desc


@cases("descriptors")
def test_descriptors(case):
    desc = descriptor(case["steps"])
    assert desc.get_lengths() == case["lengths"]
    assert desc.get_element_space_size() == case["element_space_size"]
    assert desc.top_dimension_hidden_ids == case["top_hidden_ids"]
    for index, offset, valid in case["samples"]:
        coord = L.make_tensor_coordinate(desc, index)
        assert desc.calculate_offset(index) == coord.get_offset() == offset
        assert L.coordinate_has_valid_offset(desc, coord) is valid
    indices, offsets, valids = zip(*case["samples"], strict=True)
    np.testing.assert_array_equal(desc.offset_and_validity(np.transpose(indices)), (offsets, valids))


@cases("encodings")
def test_encodings(case):
    dist = distribution(case)
    assert dist.get_lengths() == case["x_lengths"]
    assert dist.encoding.get_p_lengths() == case["p_lengths"]
    assert dist.encoding.get_y_lengths() == case["y_lengths"]
    assert [span.partial_lengths for span in dist.get_distributed_spans()] == case["spans"]
    for p, y, x in case["samples"]:
        assert dist.ps_ys_to_xs_adaptor.calculate_bottom_index(p + y) == dist.calculate_index(p, y) == x
        assert (p, y) in dist.calculate_owners(x)


@cases("curves")
def test_curves(case):
    curve = L.SpaceFillingCurve(case["lengths"], case["order"], case["scalars_per_access"], case["snake"])
    assert [curve.get_index(n) for n in range(curve.get_num_of_access())] == case["indices"]
    assert np.transpose(curve.get_index(np.arange(len(case["indices"])))).tolist() == case["indices"]
    steps = np.diff(case["indices"], axis=0).tolist()
    assert [curve.get_forward_step(n) for n in range(len(steps))] == steps


@cases("embeds")
def test_embeds(case):
    result = L.make_embed_tile_distribution_encoding(encoding(case["outer"]), encoding(case["inner"]))
    assert result == encoding(case["result"])


@cases("reduces")
def test_reduces(case):
    result = L.make_reduce_tile_distribution_encoding(encoding(case["encoding"]), case["reduce_dims"])
    assert result == encoding(case["result"])


@cases("slices")
def test_slices(case):
    result = L.slice_distribution_from_x(distribution(case["encoding"]), case["begins"], case["ends"])
    assert result == (distribution(case["result"]), case["y_origins"], case["y_lengths"])


@cases("patterns")
def test_patterns(case):
    arguments = {name: value for name, value in case.items() if name != "result"}
    assert L.make_2d_static_tile_distribution(**arguments).encoding == encoding(case["result"])


@cases("sweeps")
def test_sweeps(case):
    calls = []
    tensor = L.make_static_distributed_tensor("float32", distribution(case["encoding"]))
    L.sweep_tile(
        tensor,
        lambda *args: calls.append([[i.partial_indices for i in arg] for arg in args]),
        case["unpacks"],
    )
    assert calls == case["calls"]
