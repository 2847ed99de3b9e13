"""Winograd's F(4 x 4, 3 x 3): a tile of 16 outputs takes 36 products for each pair of channels, instead of 144.

An infinity or a NaN spreads over its tile, so this needs fast math. The filters grow to four times their size.
"""

from __future__ import annotations

import numpy as np

from tftrim.core.tensors import Array, ComputedTensor, dtypes
from tftrim.ir import Node
from tftrim.rewrite import Math, Patch, Stage, rule
from tftrim.targets.cpu import may_run_on_cpu
from tftrim.views.linear import is_cheap_to_change

_OUTPUTS, _WINDOW = 4, 3
_INPUTS = _OUTPUTS + _WINDOW - 1
_POINTS = (0, 1, -1, 2, -2)
_MIN_CHANNELS = 64
_MIN_TILES = 16
"""With fewer, reading the larger filters takes longer than the products that they save."""


@rule("Conv2D", math=Math.FAST, stage=Stage.LOWER, when=may_run_on_cpu, by_default=False, choice=True)
def use_winograd(node: Node, patch: Patch) -> Patch | None:
    """A wide 3 x 3 convolution of a known size -> products of transformed tiles, with a quarter of the arithmetic."""
    image, filters = node.inputs
    if not _is_plain(node) or filters.tensor is None or not is_cheap_to_change(filters):
        return None
    (*window, depth, count), (_, height, width, channels) = filters.tensor.shape, image.shape
    if window != [_WINDOW] * 2 or channels != depth or not (isinstance(height, int) and isinstance(width, int)):
        return None
    margin = int(node.attr("padding") == "SAME")
    size = [each + 2 * margin - _WINDOW + 1 for each in (height, width)]
    grid = [-(-each // _OUTPUTS) for each in size]
    tiles, padded = grid[0] * grid[1], [_OUTPUTS * each + _WINDOW - 1 for each in grid]
    if min(depth, count) < _MIN_CHANNELS or min(size) < 1 or tiles < _MIN_TILES:
        return None
    op, (of_inputs, _, of_products) = patch.op, _transforms()
    weights = ComputedTensor(dtypes.float32, (_INPUTS**2, depth, count), _transformed, (filters.tensor,), "winograd")
    borders = [[margin, full - margin - given] for full, given in zip(padded, (height, width))]
    pixels = op("Reshape", op("Pad", image, [[0, 0], *borders, [0, 0]]), [-1, padded[0] * padded[1], depth])
    x = op("GatherV2", pixels, patch.const(_tile_pixels(grid, padded[1]), dtypes.int32), 1)
    x = op("BatchMatMulV2", of_inputs, op("Reshape", x, [-1, _INPUTS**2, tiles * depth]))
    x = op("BatchMatMulV2", op("Reshape", x, [-1, _INPUTS**2, tiles, depth]), patch.const(weights))
    x = op("BatchMatMulV2", of_products, op("Reshape", x, [-1, _INPUTS**2, tiles * count]))
    x = op("Reshape", x, [-1, _OUTPUTS**2 * tiles, count])
    return patch.replace(node, op("GatherV2", x, patch.const(_output_places(grid, size), dtypes.int32), 1))


def _is_plain(node: Node) -> bool:
    if node.output.dtype is not dtypes.float32 or any(value.shape.rank != 4 for value in node.inputs):
        return False
    is_dense = {*node.attr("strides"), *node.attr("dilations")} == {1}
    return is_dense and node.attr("data_format") == "NHWC" and node.attr("padding") != "EXPLICIT"


def _transforms() -> list[Array]:
    """For flattened tiles of the inputs, the filter and the products. They evaluate and interpolate polynomials."""

    def evaluation(terms: int) -> Array:
        return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])  # the last point is infinity

    matrices = np.linalg.inv(evaluation(_INPUTS)).T.round(12), evaluation(_WINDOW), evaluation(_OUTPUTS).T
    return [np.kron(each, each) for each in matrices]


def _transformed(filters: Array) -> Array:
    return np.tensordot(_transforms()[1], filters.reshape(-1, *filters.shape[2:]), 1)


def _tile_pixels(grid: list[int], width: int) -> Array:
    """For each place in a tile and each tile, the pixel of the padded image."""
    row, column, tile_row, tile_column = np.indices((_INPUTS, _INPUTS, *grid))
    pixels: Array = (_OUTPUTS * tile_row + row) * width + _OUTPUTS * tile_column + column
    return pixels.reshape(_INPUTS**2, -1)


def _output_places(grid: list[int], size: list[int]) -> Array:
    """For each output pixel, its index among the results, which go by place in a tile and then by tile."""
    tile, place = np.divmod(np.indices(size), _OUTPUTS)
    return np.asarray(np.ravel_multi_index((*place, *tile), (_OUTPUTS, _OUTPUTS, *grid)))
