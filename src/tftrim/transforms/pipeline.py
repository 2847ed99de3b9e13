"""Every step by group, in the order in which the steps of one stage run. The groups' names are public."""

from tftrim.rewrite import Pipeline, Step
from tftrim.transforms.control_flow import (
    arrays,
    branches,
    bypassing,
    dead_branches,
    frames,
    functions,
    hoisting,
    inline,
    loop_counts,
    loop_outputs,
    loop_variables,
    signatures,
)
from tftrim.transforms.features import columns, dense_layers, encodings, lookups, merging, sparse
from tftrim.transforms.lower import (
    compilation,
    constant_weights,
    entries,
    failing_nodes,
    fused_norms,
    masks,
    older_spellings,
    one_network,
    padding,
    retarget,
    shields,
    size_checks,
    unfused_layers,
    variables,
    winograd,
)
from tftrim.transforms.lower.opencv import file as opencv_file
from tftrim.transforms.lower.opencv import ops as opencv_ops
from tftrim.transforms.lower.opencv import shapes as opencv_shapes
from tftrim.transforms.lower.tfjs import executor as tfjs_executor
from tftrim.transforms.lower.tfjs import lists as tfjs_lists
from tftrim.transforms.lower.tfjs import ops as tfjs_ops
from tftrim.transforms.lower.tfjs import segments as tfjs_segments
from tftrim.transforms.masked_tokens import packing
from tftrim.transforms.quantize import dense, storage, widening
from tftrim.transforms.recurrent import block_lstm, pairs, projections, turns
from tftrim.transforms.regions import layouts, rows, unread
from tftrim.transforms.simplify import (
    arithmetic,
    attention,
    broadcasts,
    casts,
    clamps,
    constants,
    convolutions,
    dependencies,
    duplicates,
    few_queries,
    gathers,
    joins,
    layers,
    logic,
    neutral_elements,
    placement,
    products,
    recurrent,
    reductions,
    regrouping,
    reshapes,
    shape_arithmetic,
    slices,
    state,
    transposed_weights,
    transposes,
    weights,
)
from tftrim.transforms.state import freeze, initializers

BUILT_IN = Pipeline.of(
    {
        # Passes over the whole graph.
        "placement": [placement],
        "signatures": [signatures],
        "inline": [inline],
        "freeze": [initializers, freeze],
        "dead-branches": [dead_branches],
        "functions": [functions],
        "branches": [branches],
        "arrays": [arrays],
        "loop-variables": [loop_variables],
        "loop-counts": [loop_counts],
        "loop-outputs": [loop_outputs],
        "frames": [frames],
        "hoisting": [hoisting],
        # Rules.
        "arithmetic": [arithmetic],
        "attention": [attention, few_queries],
        "broadcasts": [broadcasts],
        "casts": [casts],
        "clamps": [clamps],
        "constants": [constants],
        "control-flow": [bypassing],
        "convolutions": [convolutions],
        "dependencies": [dependencies],
        "duplicates": [duplicates],
        "features": [sparse, encodings, lookups, merging, dense_layers, columns],
        "slices": [slices],
        "joins": [joins],
        "gathers": [gathers],
        "reductions": [reductions],
        "transposes": [transposes],
        "layers": [layers],
        "layouts": [layouts],
        "logic": [logic],
        "neutral-elements": [neutral_elements],
        "products": [products, transposed_weights],
        "recurrent": [recurrent],
        "regrouping": [regrouping],
        "reshapes": [reshapes],
        "rows": [rows],
        "shape-arithmetic": [shape_arithmetic],
        "state": [state],
        "unread": [unread],
        "weights": [weights],
        # Lowerings for speed.
        "masked-tokens": [packing],  # it simplifies the graph again, which would undo the others
        "recurrent-layers": [block_lstm, projections, pairs, turns],
        "masks": [masks],
        "fused-norms": [fused_norms],
        "integers": [dense],
        "winograd": [winograd],
        "padding": [padding],
        "constant-weights": [constant_weights],
        "unfused-layers": [unfused_layers],
        "storage": [storage, widening],
        # Lowerings for what the runtime lacks.
        "older-spellings": [older_spellings],
        "importers": [one_network],
        "tfjs": [tfjs_segments, tfjs_ops, tfjs_executor, tfjs_lists],
        "opencv": [opencv_shapes, opencv_ops, opencv_file],
        # Lowerings that keep the runtime from changing an answer. They come after all that could undo them.
        "shields": [shields, failing_nodes],
        # Fitting the whole model to its container and release.
        "xla": [compilation],
        "input-sizes": [size_checks],
        "checkpoint": [variables],
        "attributes": [entries],
        "releases": [retarget],
    }
)

REGISTERED: dict[str, Step] = {}
"""The rules of `tftrim.register_rule`, by name."""


def all_steps() -> Pipeline:
    return Pipeline([*BUILT_IN, *REGISTERED.values()])
