"""The nested arguments and results of a saved function, as StructuredValues."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from tftrim.core import proto


def describe_arguments(structure: proto.StructuredValue, keywords: Mapping[str, proto.TensorInfo]) -> None:
    positional, named = structure.tuple_value.values.add(), structure.tuple_value.values.add()
    positional.tuple_value.SetInParent()
    describe_tensors(named, keywords)


def describe_tensors(structure: proto.StructuredValue, infos: Mapping[str, proto.TensorInfo]) -> None:
    structure.dict_value.SetInParent()
    for key, info in infos.items():
        field = structure.dict_value.fields[key]
        if info.HasField("composite_tensor"):
            field.type_spec_value.CopyFrom(info.composite_tensor.type_spec)
        elif info.HasField("coo_sparse"):
            sparse = field.type_spec_value
            sparse.type_spec_class, sparse.num_flat_components = sparse.SPARSE_TENSOR_SPEC, 3
            sparse.type_state.tuple_value.values.add().tensor_shape_value.CopyFrom(info.tensor_shape)
            sparse.type_state.tuple_value.values.add(tensor_dtype_value=info.dtype)
        else:
            field.tensor_spec_value.name = key
            _retype(field.tensor_spec_value, info)


def retype_tensors(structure: proto.StructuredValue, infos: Sequence[proto.TensorInfo | None]) -> None:
    """Give the tensors the types and shapes that the signature now has. The parts of a composite one never change."""
    specs = [each.tensor_spec_value for each in leaves(structure) if each.HasField("tensor_spec_value")]
    if len(specs) == len(infos):
        for spec, info in zip(specs, infos):
            if info is not None:
                _retype(spec, info)


def _retype(spec: proto.TensorSpecProto, info: proto.TensorInfo) -> None:
    spec.dtype = info.dtype
    spec.shape.CopyFrom(info.tensor_shape)


def leaves(structure: proto.StructuredValue) -> Iterator[proto.StructuredValue]:
    """In the order in which TensorFlow flattens them."""
    return (leaf for _, leaf in named_leaves(structure))


def named_leaves(structure: proto.StructuredValue, name: str = "") -> Iterator[tuple[str, proto.StructuredValue]]:
    """Each with the nearest key above it."""
    kind = structure.WhichOneof("kind")
    if kind == "dict_value":
        for key in sorted(structure.dict_value.fields):
            yield from named_leaves(structure.dict_value.fields[key], key)
    elif kind == "named_tuple_value":
        for pair in structure.named_tuple_value.values:
            yield from named_leaves(pair.value, pair.key)
    elif kind in ("list_value", "tuple_value"):
        for item in getattr(structure, kind).values:
            yield from named_leaves(item, name)
    else:
        yield name, structure
