"""Regenerate the message schemas and op signatures from the installed TensorFlow."""

import zlib
from pathlib import Path

from google.protobuf import descriptor_pb2
from tensorflow.core.example import example_pb2
from tensorflow.core.framework import op_def_pb2, variable_pb2
from tensorflow.core.protobuf import control_flow_pb2, queue_runner_pb2, saved_model_pb2, tensor_bundle_pb2
from tensorflow.core.util import saved_tensor_slice_pb2
from tensorflow.python.framework.c_api_util import c_api

PACKAGE = Path(__file__).resolve().parent.parent / "src" / "tftrim"
ROOTS = (
    saved_model_pb2,
    tensor_bundle_pb2,
    saved_tensor_slice_pb2,
    variable_pb2,
    control_flow_pb2,
    queue_runner_pb2,
    example_pb2,
)


def descriptor_set():
    """The schema files of ROOTS, each after those that it imports."""
    files = {}

    def visit(file):
        for dependency in file.dependencies:
            visit(dependency)
        files.setdefault(file.name, descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb))

    for module in ROOTS:
        visit(module.DESCRIPTOR)
    for file in files.values():
        file.ClearField("options")
    return descriptor_pb2.FileDescriptorSet(file=files.values())


def write_op_signatures(release, op_list):
    """Store a serialized OpList, less its descriptions."""
    ops = op_def_pb2.OpList.FromString(op_list)
    for op in ops.op:
        op.ClearField("summary")
        for part in (op, *op.input_arg, *op.output_arg, *op.attr):
            part.ClearField("description")
    data = op_def_pb2.OpList(op=sorted(ops.op, key=lambda op: op.name)).SerializeToString(deterministic=True)
    (PACKAGE / "core" / "ops" / "data" / f"{release}.binpb.z").write_bytes(zlib.compress(data, 9))


if __name__ == "__main__":
    (PACKAGE / "core" / "proto" / "descriptors.binpb").write_bytes(
        descriptor_set().SerializeToString(deterministic=True)
    )
    write_op_signatures("current", c_api.TF_GetBuffer(c_api.TF_GetAllOpList()))
