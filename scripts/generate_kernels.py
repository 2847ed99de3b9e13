"""Write which types TensorFlow's kernels take on each device. Run it with a build that has GPU kernels.

    pip install tensorflow && python scripts/generate_kernels.py

No GPU is needed. The CPU's Cast registers for all types and chooses later, so each pair of types is tried.
"""

import json
import zlib
from pathlib import Path

import tensorflow as tf
from tensorflow.core.framework import types_pb2
from tensorflow.python.framework import kernels

TARGET = Path(__file__).parent.parent / "src" / "tftrim" / "targets" / "kernels.txt.z"
DEVICES = {"CPU": "CPU", "GPU": "GPU", "DEFAULT": "GPU"}
"""A default kernel serves every device but the CPU."""


def registered():
    """For each device and op, the DataType numbers that each kernel allows for each attr."""
    table = {"CPU": {}, "GPU": {}}
    for kernel in kernels.get_all_registered_kernels().kernel:
        allowed = {each.name: sorted(each.allowed_values.list.type) for each in kernel.constraint}
        if kernel.device_type in DEVICES and not kernel.label and not kernel.op.startswith("_"):
            ops = table[DEVICES[kernel.device_type]]
            ops.setdefault(kernel.op, []).append({name: types for name, types in allowed.items() if types})
    return table


def casts(source, target):
    with tf.Graph().as_default(), tf.device("/CPU:0"):
        config = tf.compat.v1.ConfigProto(graph_options={"rewrite_options": {"disable_meta_optimizer": True}})
        config.graph_options.optimizer_options.opt_level = -1
        try:
            x = tf.compat.v1.placeholder(source)
            y = tf.raw_ops.Cast(x=x, DstT=target)
            tf.compat.v1.Session(config=config).run(y.op, {x: tf.as_dtype(source).as_numpy_dtype(0)})
        except (tf.errors.OpError, TypeError, ValueError, KeyError):
            return False
    return True


if __name__ == "__main__":
    table = registered()
    assert "MatMul" in table["GPU"], "this build has no GPU kernels"
    types = [number for number in types_pb2.DataType.values() if 0 < number < 100]
    table["CPU"]["Cast"] = [
        {"SrcT": [source], "DstT": [target for target in types if target == source or casts(source, target)]}
        for source in types
    ]
    for ops in table.values():
        for op, found in ops.items():
            ops[op] = [json.loads(text) for text in sorted({json.dumps(each, sort_keys=True) for each in found})]
    lines = [f"{device} {op} {json.dumps(found)}" for device, ops in table.items() for op, found in sorted(ops.items())]
    TARGET.write_bytes(zlib.compress("\n".join(lines).encode(), 9))
