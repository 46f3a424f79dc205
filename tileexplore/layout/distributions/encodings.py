"""How a tile's dimensions (X) are factored (H), replicated (R) and dealt to threads (P) and slots (Y).

A factor is named (major, minor): major 0 is `rs_lengths[minor]`, major m is `hs_lengthss[m - 1][minor]`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from math import prod

from tileexplore.layout.checks import LayoutError, instance, integer, integer_lists, integers
from tileexplore.layout.values import Displayable, FrozenList, Value

Factor = tuple[int, int]


def factor_name(factor: Factor) -> str:
    major, minor = factor
    return f"R[{minor}]" if major == 0 else f"H[{minor}] of X{major - 1}"


class TileDistributionEncoding(Value, Displayable):
    """Cuts a tile's dimensions into factors, and gives each factor to a thread or a register index."""

    def __init__(
        self,
        rs_lengths: Sequence[int],
        hs_lengthss: Sequence[Sequence[int]],
        ps_to_rhss_major: Sequence[Sequence[int]],
        ps_to_rhss_minor: Sequence[Sequence[int]],
        ys_to_rhs_major: Sequence[int],
        ys_to_rhs_minor: Sequence[int],
    ) -> None:
        self.rs_lengths = integers(rs_lengths, "rs_lengths", 1)
        self.hs_lengthss = integer_lists(hs_lengthss, "hs_lengthss", 1)
        self.ps_to_rhss_major = integer_lists(ps_to_rhss_major, "ps_to_rhss_major", 0)
        self.ps_to_rhss_minor = integer_lists(ps_to_rhss_minor, "ps_to_rhss_minor", 0, self.ndim_p)
        self.ys_to_rhs_major = integers(ys_to_rhs_major, "ys_to_rhs_major", 0)
        self.ys_to_rhs_minor = integers(ys_to_rhs_minor, "ys_to_rhs_minor", 0, self.ndim_y)
        for p, (majors, minors) in enumerate(zip(self.ps_to_rhss_major, self.ps_to_rhss_minor, strict=True)):
            if len(majors) != len(minors):
                raise LayoutError(
                    f"P{p} needs a minor for each major, got majors {majors} and minors {minors}"
                )
        self._check_claims()

    @classmethod
    def from_factors(
        cls, rhs_lengthss: Sequence[Sequence[int]], ps: Sequence[Sequence[Factor]], ys: Sequence[Factor]
    ) -> TileDistributionEncoding:
        """From R's lengths followed by each H's, and the (major, minor) pairs of each P and of Y."""
        return cls(
            rhs_lengthss[0],
            rhs_lengthss[1:],
            [[major for major, _ in factors] for factors in ps],
            [[minor for _, minor in factors] for factors in ps],
            [major for major, _ in ys],
            [minor for _, minor in ys],
        )

    @property
    def ndim_x(self) -> int:
        return len(self.hs_lengthss)

    @property
    def ndim_p(self) -> int:
        return len(self.ps_to_rhss_major)

    @property
    def ndim_y(self) -> int:
        return len(self.ys_to_rhs_major)

    @property
    def ndim_r(self) -> int:
        return len(self.rs_lengths)

    @property
    def rhs_lengthss(self) -> FrozenList[FrozenList[int]]:
        return FrozenList([self.rs_lengths, *self.hs_lengthss])

    @property
    def p_factors(self) -> list[list[Factor]]:
        pairs = zip(self.ps_to_rhss_major, self.ps_to_rhss_minor, strict=True)
        return [list(zip(majors, minors, strict=True)) for majors, minors in pairs]

    @property
    def y_factors(self) -> list[Factor]:
        return list(zip(self.ys_to_rhs_major, self.ys_to_rhs_minor, strict=True))

    def factors(self, major: int) -> list[Factor]:
        return [(major, minor) for minor in range(len(self.rhs_lengthss[major]))]

    def lengths_of(self, factors: Iterable[Factor]) -> list[int]:
        lengths = self.rhs_lengthss
        return [lengths[major][minor] for major, minor in factors]

    def get_x_lengths(self) -> list[int]:
        return [prod(lengths) for lengths in self.hs_lengthss]

    def get_p_lengths(self) -> list[int]:
        return [prod(self.lengths_of(factors)) for factors in self.p_factors]

    def get_y_lengths(self) -> list[int]:
        return self.lengths_of(self.y_factors)

    def get_r_lengths(self) -> list[int]:
        return list(self.rs_lengths)

    @cached_property
    def detail(self) -> TileDistributionEncodingDetail:
        return TileDistributionEncodingDetail(self)

    def _check_claims(self) -> None:
        claims = [(f"P{p}", factor) for p, factors in enumerate(self.p_factors) for factor in factors]
        claims += [(f"Y{y}", factor) for y, factor in enumerate(self.y_factors)]
        owners: dict[Factor, str] = {}
        for owner, factor in claims:
            major, minor = factor
            if major > self.ndim_x:
                raise LayoutError(f"{owner} names factor {factor}, but the last major is {self.ndim_x}")
            if minor >= len(lengths := self.rhs_lengthss[major]):
                whose = f"X{major - 1}" if major else "R"
                raise LayoutError(
                    f"{owner} names factor {factor}, but {whose} has only the factors {lengths}"
                )
            if major == 0 and owner.startswith("Y"):
                raise LayoutError(
                    f"{owner} names factor {factor}, {factor_name(factor)}: only a P can claim an R"
                )
            if factor in owners:
                raise LayoutError(
                    f"factor {factor}, {factor_name(factor)}, is claimed by {owners[factor]} and {owner}"
                )
            owners[factor] = owner
        for major, lengths in enumerate(self.rhs_lengthss):
            for factor, length in zip(self.factors(major), lengths, strict=True):
                if length > 1 and factor not in owners:
                    raise LayoutError(
                        f"factor {factor}, {factor_name(factor)}, has length {length} but no P or Y claims it"
                    )


class TileDistributionEncodingDetail(Value):
    """Tables derived from an encoding. The span of an X lists its Y-owned factors, in H order."""

    def __init__(self, encoding: TileDistributionEncoding) -> None:
        ys, rs = encoding.y_factors, encoding.factors(0)
        rhs = [encoding.factors(major) for major in range(encoding.ndim_x + 1)]
        spans = [[factor for factor in factors if factor in ys] for factors in rhs[1:]]
        self.rhs_lengthss = encoding.rhs_lengthss
        self.ys_lengths = FrozenList(encoding.get_y_lengths())
        self.rhs_major_minor_to_ys = _table((ys.index(f) if f in ys else -1 for f in row) for row in rhs)
        self.ys_to_span_major = FrozenList(major - 1 for major, _ in ys)
        self.ys_to_span_minor = FrozenList(spans[factor[0] - 1].index(factor) for factor in ys)
        self.distributed_spans_lengthss = _table(map(encoding.lengths_of, spans))
        self.does_p_own_r = _table((r in p for r in rs) for p in encoding.p_factors)
        self.ps_over_rs_derivative = _table(
            (prod(encoding.lengths_of(p[p.index(r) + 1 :])) if r in p else 0 for r in rs)
            for p in encoding.p_factors
        )


def _table(rows: Iterable[Iterable[int]]) -> FrozenList[FrozenList[int]]:
    return FrozenList(FrozenList(row) for row in rows)


def make_embed_tile_distribution_encoding(
    outer: TileDistributionEncoding, inner: TileDistributionEncoding
) -> TileDistributionEncoding:
    """Put a whole `inner` tile at each element of `outer`: a block's warps around one warp's lanes, say."""
    instance(outer, TileDistributionEncoding, "outer")
    if outer.ndim_x != instance(inner, TileDistributionEncoding, "inner").ndim_x:
        raise LayoutError(f"outer has {outer.ndim_x} X dimensions, but inner has {inner.ndim_x}")

    def raised(factors: list[Factor]) -> list[Factor]:
        return [(major, minor + len(outer.rhs_lengthss[major])) for major, minor in factors]

    return TileDistributionEncoding.from_factors(
        [[*a, *b] for a, b in zip(outer.rhs_lengthss, inner.rhs_lengthss, strict=True)],
        [*outer.p_factors, *map(raised, inner.p_factors)],
        [*outer.y_factors, *raised(inner.y_factors)],
    )


def make_reduce_tile_distribution_encoding(
    encoding: TileDistributionEncoding, reduce_dim_xs: Sequence[int]
) -> TileDistributionEncoding:
    """The encoding of a reduction's result. Threads that shared a reduced X now hold replicas."""
    rank = instance(encoding, TileDistributionEncoding, "encoding").ndim_x
    reduced = integers(reduce_dim_xs, "reduce_dim_xs")
    for k, x in enumerate(reduced):
        if integer(x, f"reduce_dim_xs[{k}]", 0, rank) in reduced[:k]:
            raise LayoutError(f"reduce_dim_xs names X{x} more than once")
    ys = encoding.y_factors
    replicas = [factor for x in sorted(reduced) for factor in encoding.factors(x + 1) if factor not in ys]
    rhs = [
        encoding.factors(0) + replicas,
        *(encoding.factors(x + 1) for x in range(rank) if x not in reduced),
    ]
    renamed = {old: (major, minor) for major, row in enumerate(rhs) for minor, old in enumerate(row)}
    return TileDistributionEncoding.from_factors(
        [encoding.lengths_of(row) for row in rhs],
        [[renamed[factor] for factor in factors] for factors in encoding.p_factors],
        [renamed[factor] for factor in ys if factor in renamed],
    )
