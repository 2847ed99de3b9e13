"""Ops that reach outside the graph: files, checkpoints, summaries, the network and Python code."""

import re
from collections.abc import Sequence

from tftrim.core.dims import Shape
from tftrim.ir import Effect
from tftrim.semantics.registry import shape_fn
from tftrim.semantics.view import OpView

_FILE_OPS = """
    ReadFile WriteFile MatchingFiles ImmutableConst FileSystemSetConfiguration RecordInput Skipgram DumpTensor
    Save SaveSlices SaveV2 Restore RestoreSlice RestoreV2 DTensorRestoreV2 MergeV2Checkpoints
    InitializeTableFromTextFile InitializeTableFromTextFileV2 GenerateVocabRemapping LoadAndRemapMatrix
    FixedUnigramCandidateSampler CalibrationStatisticsSaver DecodeProtoV2 EncodeProto PrintV2
    CreateSummaryFileWriter CreateSummaryDbWriter
    WholeFileReader WholeFileReaderV2 TextLineReader TextLineReaderV2 TFRecordReader TFRecordReaderV2
    FixedLengthRecordReader FixedLengthRecordReaderV2 LMDBReader ReaderRead ReaderReadV2 ReaderReadUpTo ReaderReadUpToV2
    TextLineDataset TFRecordDataset TFRecordDatasetV2 FixedLengthRecordDataset FixedLengthRecordDatasetV2
    CSVDataset CSVDatasetV2 ExperimentalCSVDataset LMDBDataset ExperimentalLMDBDataset SqlDataset ExperimentalSqlDataset
    MatchingFilesDataset ExperimentalMatchingFilesDataset CacheDataset CacheDatasetV2
    DatasetToTFRecord ExperimentalDatasetToTFRecord SaveDataset SaveDatasetV2 LoadDataset DistributedSave
    SnapshotDataset SnapshotDatasetV2 SnapshotDatasetReader SnapshotChunkDataset ListSnapshotChunksDataset
    DebugIdentity DebugIdentityV2 DebugIdentityV3 DebugNanCount DebugNumericSummary Copy CopyHost
"""
_NETWORK_OPS = """
    DataServiceDataset DataServiceDatasetV2 DataServiceDatasetV3 DataServiceDatasetV4 RegisterDataset RegisterDatasetV2
    RpcClient RpcCall RpcServer RpcServerRegister RpcServerStart RemoteCall
"""
_CODE_OPS = "PyFunc PyFuncStateless EagerPyFunc DatasetFromGraph XlaCallModule XlaCustomCall XlaCustomCallV2 Abort"

OUTSIDE_OPS = frozenset(f"{_FILE_OPS} {_NETWORK_OPS} {_CODE_OPS}".split())
"""The ops that can touch files, use the network, run code that is not in the graph, or end the process."""

_SLICE = re.compile(rb"((?:\d{1,18} )+)((?:-|\d+,\d{1,18})(?::(?:-|\d+,\d{1,18}))*)")


@shape_fn("ReadFile", "Timestamp", "SummaryWriter", effect=Effect.WRITE)
@shape_fn("ScalarSummary", "HistogramSummary", "ImageSummary", "AudioSummaryV2", "MergeSummary")
@shape_fn("TensorSummary", "TensorSummaryV2")
def scalar(op: OpView, *inputs: Shape) -> Shape:
    return Shape.SCALAR


@shape_fn("MatchingFiles", effect=Effect.WRITE)
def matching_files(op: OpView, patterns: Shape) -> Shape:
    return Shape.of(None)


@shape_fn("PyFunc", "PyFuncStateless", "EagerPyFunc", "Restore", "RestoreSlice", effect=Effect.WRITE)
def anything(op: OpView, *inputs: Shape) -> Shape:
    return Shape.UNKNOWN


@shape_fn("RestoreV2", effect=Effect.WRITE)
def restore(op: OpView, prefix: Shape, names: Shape, slices: Shape) -> Shape | Sequence[Shape]:
    specs = op.const(2)
    if specs is None or specs.size != op.output_count:
        return Shape.UNKNOWN
    return [_slice_shape(spec) for spec in specs.flat]


def _slice_shape(spec: bytes) -> Shape:
    """`4 5 0,2:-` is two rows, from row 0 on, of a 4 by 5 tensor. An empty spec is a whole tensor of any shape."""
    match = _SLICE.fullmatch(spec)
    sizes, extents = (match[1].split(), match[2].split(b":")) if match else ([], [])
    if not match or len(sizes) != len(extents):
        return Shape.UNKNOWN
    return Shape([int(size if extent == b"-" else extent.split(b",")[1]) for size, extent in zip(sizes, extents)])


@shape_fn("WriteFile", "Save", "SaveSlices", "SaveV2", "MergeV2Checkpoints", effect=Effect.WRITE)
@shape_fn("CreateSummaryFileWriter", "FlushSummaryWriter", "CloseSummaryWriter", "WriteSummary", "WriteScalarSummary")
def no_outputs(op: OpView, *inputs: Shape) -> Sequence[Shape]:
    return ()
