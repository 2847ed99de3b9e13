"""TensorFlow's message types, in a private pool so that tftrim imports beside any TensorFlow."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_POOL = descriptor_pool.DescriptorPool()
for _file in descriptor_pb2.FileDescriptorSet.FromString(
    Path(__file__).with_name("descriptors.binpb").read_bytes()
).file:
    _POOL.Add(_file)

if TYPE_CHECKING:
    from tensorflow.core.example.example_pb2 import Example as Example
    from tensorflow.core.framework.attr_value_pb2 import AttrValue as AttrValue
    from tensorflow.core.framework.attr_value_pb2 import NameAttrList as NameAttrList
    from tensorflow.core.framework.function_pb2 import FunctionDef as FunctionDef
    from tensorflow.core.framework.function_pb2 import FunctionDefLibrary as FunctionDefLibrary
    from tensorflow.core.framework.graph_pb2 import GraphDef as GraphDef
    from tensorflow.core.framework.node_def_pb2 import NodeDef as NodeDef
    from tensorflow.core.framework.op_def_pb2 import OpDef as OpDef
    from tensorflow.core.framework.op_def_pb2 import OpList as OpList
    from tensorflow.core.framework.tensor_pb2 import TensorProto as TensorProto
    from tensorflow.core.framework.tensor_pb2 import VariantTensorDataProto as VariantTensorDataProto
    from tensorflow.core.framework.tensor_shape_pb2 import TensorShapeProto as TensorShapeProto
    from tensorflow.core.framework.tensor_slice_pb2 import TensorSliceProto as TensorSliceProto
    from tensorflow.core.framework.variable_pb2 import VariableDef as VariableDef
    from tensorflow.core.protobuf.meta_graph_pb2 import AssetFileDef as AssetFileDef
    from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef as MetaGraphDef
    from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef as SignatureDef
    from tensorflow.core.protobuf.meta_graph_pb2 import TensorInfo as TensorInfo
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel as SavedModel
    from tensorflow.core.protobuf.saved_object_graph_pb2 import SavedConcreteFunction as SavedConcreteFunction
    from tensorflow.core.protobuf.saved_object_graph_pb2 import SavedObject as SavedObject
    from tensorflow.core.protobuf.saved_object_graph_pb2 import SavedObjectGraph as SavedObjectGraph
    from tensorflow.core.protobuf.saver_pb2 import SaverDef as SaverDef
    from tensorflow.core.protobuf.struct_pb2 import StructuredValue as StructuredValue
    from tensorflow.core.protobuf.struct_pb2 import TensorSpecProto as TensorSpecProto
    from tensorflow.core.protobuf.tensor_bundle_pb2 import BundleEntryProto as BundleEntryProto
    from tensorflow.core.protobuf.tensor_bundle_pb2 import BundleHeaderProto as BundleHeaderProto
    from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph as TrackableObjectGraph
    from tensorflow.core.util.saved_tensor_slice_pb2 import SavedTensorSlices as SavedTensorSlices
else:

    def __getattr__(name: str) -> Any:
        """Build a message class on first use."""
        try:
            descriptor = _POOL.FindMessageTypeByName(f"tensorflow.{name}")
        except KeyError:
            raise AttributeError(name) from None
        globals()[name] = message_class = message_factory.GetMessageClass(descriptor)
        return message_class
