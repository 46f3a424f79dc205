"""The coordinate algebra: where an element lives, and which thread holds it.

descriptors/    transforms, chained from a tensor's indices to an offset
distributions/  which thread holds each element of a tile
tensors/        data seen through those: buffers, views and windows
text/           layouts as other tools print them

`convert` goes to and from the compiler's layouts. It imports `linear` and `hardware`, and no IR.
"""

from tileexplore.layout.checks import LayoutError
from tileexplore.layout.convert import (
    descriptor_from_layout,
    distribution_from_layout,
    layout_from_descriptor,
    layout_from_distribution,
)
from tileexplore.layout.descriptors.adaptors import TensorAdaptor
from tileexplore.layout.descriptors.coordinates import (
    TensorAdaptorCoordinate,
    TensorCoordinate,
    adaptor_coordinate_is_valid,
    adaptor_coordinate_is_valid_assuming_top_index_is_valid,
    coordinate_has_valid_offset,
    coordinate_has_valid_offset_assuming_top_index_is_valid,
    make_tensor_adaptor_coordinate,
    make_tensor_coordinate,
    move_tensor_adaptor_coordinate,
    move_tensor_coordinate,
)
from tileexplore.layout.descriptors.curves import SpaceFillingCurve
from tileexplore.layout.descriptors.descriptors import (
    TensorDescriptor,
    make_naive_tensor_descriptor,
    make_naive_tensor_descriptor_aligned,
    make_naive_tensor_descriptor_packed,
    transform_tensor_descriptor,
)
from tileexplore.layout.descriptors.transform import Transform
from tileexplore.layout.descriptors.transforms import (
    EmbedTransform,
    FreezeTransform,
    InsertTransform,
    MergeTransform,
    ModuloTransform,
    OffsetTransform,
    PadTransform,
    PassThroughTransform,
    ReplicateTransform,
    SliceTransform,
    SwizzleTransform,
    UnmergeTransform,
    XorTransform,
)
from tileexplore.layout.distributions.distributions import (
    TileDistributedIndex,
    TileDistributedSpan,
    TileDistribution,
    make_static_tile_distribution,
    make_tile_distributed_index,
    make_tile_distributed_span,
    slice_distribution_from_x,
)
from tileexplore.layout.distributions.encodings import (
    TileDistributionEncoding,
    TileDistributionEncodingDetail,
    make_embed_tile_distribution_encoding,
    make_reduce_tile_distribution_encoding,
)
from tileexplore.layout.distributions.instructions import (
    ldmatrix_distribution,
    mfma_distribution,
    mma_sync_distribution,
    wgmma_accumulator_distribution,
)
from tileexplore.layout.distributions.patterns import (
    BLOCK_RAKED,
    THREAD_RAKED,
    WARP_RAKED,
    TileDistributionPattern,
    make_2d_static_tile_distribution,
)
from tileexplore.layout.distributions.sweeps import (
    TileSweeper,
    make_tile_sweeper,
    sweep_tile,
    sweep_tile_span,
    sweep_tile_uspan,
)
from tileexplore.layout.distributions.threads import (
    get_global_thread_position,
    set_global_thread_position,
    simulate_block,
)
from tileexplore.layout.indices import MultiIndex, flat, unflat
from tileexplore.layout.tensors.buffers import AddressSpace, BufferView, MemoryOperation, make_buffer_view
from tileexplore.layout.tensors.distributed_tensors import (
    StaticDistributedTensor,
    assemble_tile,
    make_static_distributed_tensor,
    shuffle_tile,
)
from tileexplore.layout.tensors.linear_windows import TileWindowLinear, make_tile_window_linear
from tileexplore.layout.tensors.scatter_gather import TileScatterGather, make_tile_scatter_gather
from tileexplore.layout.tensors.tensor_views import (
    NullTensorView,
    TensorView,
    make_naive_tensor_view,
    make_naive_tensor_view_packed,
    make_tensor_view,
    pad_tensor_view,
    transform_tensor_view,
)
from tileexplore.layout.tensors.windows import (
    TileWindowWithStaticDistribution,
    TileWindowWithStaticLengths,
    load_tile,
    make_tile_window,
    move_tile_window,
    store_tile,
    update_tile,
)
from tileexplore.layout.text.ck import from_ck, to_ck
from tileexplore.layout.text.cute import from_cute, to_cute
from tileexplore.layout.text.triton import from_triton
from tileexplore.linear.digits import xor

__all__ = [
    "BLOCK_RAKED",
    "THREAD_RAKED",
    "WARP_RAKED",
    "AddressSpace",
    "BufferView",
    "EmbedTransform",
    "FreezeTransform",
    "InsertTransform",
    "LayoutError",
    "MemoryOperation",
    "MergeTransform",
    "ModuloTransform",
    "MultiIndex",
    "NullTensorView",
    "OffsetTransform",
    "PadTransform",
    "PassThroughTransform",
    "ReplicateTransform",
    "SliceTransform",
    "SpaceFillingCurve",
    "StaticDistributedTensor",
    "SwizzleTransform",
    "TensorAdaptor",
    "TensorAdaptorCoordinate",
    "TensorCoordinate",
    "TensorDescriptor",
    "TensorView",
    "TileDistributedIndex",
    "TileDistributedSpan",
    "TileDistribution",
    "TileDistributionEncoding",
    "TileDistributionEncodingDetail",
    "TileDistributionPattern",
    "TileScatterGather",
    "TileSweeper",
    "TileWindowLinear",
    "TileWindowWithStaticDistribution",
    "TileWindowWithStaticLengths",
    "Transform",
    "UnmergeTransform",
    "XorTransform",
    "adaptor_coordinate_is_valid",
    "adaptor_coordinate_is_valid_assuming_top_index_is_valid",
    "assemble_tile",
    "coordinate_has_valid_offset",
    "coordinate_has_valid_offset_assuming_top_index_is_valid",
    "descriptor_from_layout",
    "distribution_from_layout",
    "flat",
    "from_ck",
    "from_cute",
    "from_triton",
    "get_global_thread_position",
    "layout_from_descriptor",
    "layout_from_distribution",
    "ldmatrix_distribution",
    "load_tile",
    "make_2d_static_tile_distribution",
    "make_buffer_view",
    "make_embed_tile_distribution_encoding",
    "make_naive_tensor_descriptor",
    "make_naive_tensor_descriptor_aligned",
    "make_naive_tensor_descriptor_packed",
    "make_naive_tensor_view",
    "make_naive_tensor_view_packed",
    "make_reduce_tile_distribution_encoding",
    "make_static_distributed_tensor",
    "make_static_tile_distribution",
    "make_tensor_adaptor_coordinate",
    "make_tensor_coordinate",
    "make_tensor_view",
    "make_tile_distributed_index",
    "make_tile_distributed_span",
    "make_tile_scatter_gather",
    "make_tile_sweeper",
    "make_tile_window",
    "make_tile_window_linear",
    "mfma_distribution",
    "mma_sync_distribution",
    "move_tensor_adaptor_coordinate",
    "move_tensor_coordinate",
    "move_tile_window",
    "pad_tensor_view",
    "set_global_thread_position",
    "shuffle_tile",
    "simulate_block",
    "slice_distribution_from_x",
    "store_tile",
    "sweep_tile",
    "sweep_tile_span",
    "sweep_tile_uspan",
    "to_ck",
    "to_cute",
    "transform_tensor_descriptor",
    "transform_tensor_view",
    "unflat",
    "update_tile",
    "wgmma_accumulator_distribution",
    "xor",
]
