"""Decoding, resizing, cropping and recolouring images, and choosing among detected boxes."""

from collections.abc import Sequence

from tftrim.core.dims import Shape, less_equal, minimum
from tftrim.ir import Effect
from tftrim.semantics.axes import Axes, only
from tftrim.semantics.registry import axes_fn, shape_fn
from tftrim.semantics.tracking import agreed, if_known
from tftrim.semantics.view import OpView
from tftrim.semantics.windows import spelled_sizes


@shape_fn("DecodeJpeg", "DecodePng", "DecodeBmp", ranks=(0,))
def decode(op: OpView, contents: Shape) -> Shape:
    """0 channels stands for as many as the file has."""
    return Shape.of(None, None, op.attr("channels") if op.attr("channels") > 0 else None)


@shape_fn("DecodeImage", ranks=(0,))
def decode_any(op: OpView, contents: Shape) -> Shape:
    return Shape.UNKNOWN if op.attr("expand_animations") else decode(op, contents)


@shape_fn("DecodeGif", ranks=(0,))
def decode_animation(op: OpView, contents: Shape) -> Shape:
    return Shape.of(None, None, None, 3)


@shape_fn("DecodeAndCropJpeg", ranks=(0, 1))
def decode_and_crop(op: OpView, contents: Shape, window: Shape) -> Shape:
    return spelled_sizes(op, 1, 4)[2:] + decode(op, contents)[2:]


@shape_fn("ExtractJpegShape", ranks=(0,))
def jpeg_shape(op: OpView, contents: Shape) -> Shape:
    return Shape.of(3)


@shape_fn("EncodeJpeg", "EncodeJpegVariableQuality", ranks=(3, 0))
def encode_jpeg(op: OpView, image: Shape, *quality: Shape) -> Shape:
    return Shape.SCALAR


@shape_fn("EncodePng")
def encode_png(op: OpView, images: Shape) -> Shape:
    return images.with_rank_at_least(3)[:-3]


@shape_fn("AdjustContrastv2")
def adjust_contrast(op: OpView, images: Shape, factor: Shape) -> Shape:
    return images.with_rank_at_least(3)


@shape_fn("AdjustHue", "AdjustSaturation", "RGBToHSV", "HSVToRGB")
def recolour(op: OpView, images: Shape, *amount: Shape) -> Shape:
    channels = images.with_rank_at_least(3 if amount else 1)[-1]
    return images.with_dim(-1, agreed(op, channels, 3, "the channels of the images and of a colour", images))


@shape_fn("DrawBoundingBoxes", "DrawBoundingBoxesV2", ranks=(4, 3))
def draw_boxes(op: OpView, images: Shape, *others: Shape) -> Shape:
    return images


@shape_fn("ResizeArea", "ResizeBicubic", "ResizeBilinear", "ResizeNearestNeighbor", ranks=(4, 1))
@shape_fn("ResizeNearestNeighborGrad", "ScaleAndTranslate", ranks=(4, 1))
@shape_fn("ExtractGlimpse", "ExtractGlimpseV2", ranks=(4, 1, 2), effect=Effect.FRESH)  # fills its margin with noise
def resize(op: OpView, images: Shape, *others: Shape) -> Shape:
    return images[:1] + spelled_sizes(op, 1, 2) + images[3:]


@axes_fn("ResizeArea", "ResizeBicubic", "ResizeBilinear", "ResizeNearestNeighbor")
def resize_axes(op: OpView, output: Shape, images: Shape, size: Shape) -> Axes:
    return Axes(only(op, range(4)), mixed=(1, 2))


@shape_fn("ResizeBicubicGrad", "ResizeBilinearGrad", "ScaleAndTranslateGrad", ranks=(4, 4))
def resize_gradient(op: OpView, gradient: Shape, images: Shape, *others: Shape) -> Shape:
    return gradient[:1] + images[1:3] + gradient[3:]


@shape_fn("ImageProjectiveTransformV2", "ImageProjectiveTransformV3", ranks=(4, 2, 1))
def projective_transform(op: OpView, images: Shape, *others: Shape) -> Shape:
    return images[:1] + spelled_sizes(op, 2, 2) + images[3:]


@shape_fn("CropAndResize", ranks=(4, None, None, 1))
def crop_and_resize(op: OpView, images: Shape, boxes: Shape, sources: Shape, size: Shape) -> Shape:
    """The kernel accepts no boxes in any shape."""
    count = boxes[0] if boxes.rank == 2 and boxes[1] == 4 else sources[0] if sources.rank == 1 else None
    return Shape.of(count) + spelled_sizes(op, 3, 2) + images[3:]


@shape_fn("CropAndResizeGradImage", ranks=(4, None, None, 1))
def crop_image_gradient(op: OpView, gradient: Shape, boxes: Shape, sources: Shape, size: Shape) -> Shape:
    return spelled_sizes(op, 3, 4)


@shape_fn("CropAndResizeGradBoxes", ranks=(4, 4))
def crop_boxes_gradient(op: OpView, gradient: Shape, *others: Shape) -> Shape:
    return Shape.of(gradient[0], 4)


@shape_fn("SampleDistortedBoundingBox", "SampleDistortedBoundingBoxV2", effect=Effect.FRESH)
@shape_fn("StatelessSampleDistortedBoundingBox")
def sample_box(op: OpView, *inputs: Shape) -> Sequence[Shape]:
    return [Shape.of(3), Shape.of(3), Shape.of(1, 1, 4)]


@shape_fn("NonMaxSuppression", "NonMaxSuppressionV2", "NonMaxSuppressionV3", ranks=(2, 1, 0))
@shape_fn("NonMaxSuppressionV4", "NonMaxSuppressionV5", "NonMaxSuppressionWithOverlaps", ranks=(2, 1, 0))
def non_max_suppression(op: OpView, boxes: Shape, scores: Shape, *limits: Shape) -> Sequence[Shape]:
    count, limit = agreed(op, boxes[0], scores[0], "the numbers of boxes and scores", boxes, scores), op.scalar(2)
    op.require(less_equal(0, limit), f"max_output_size is negative: {limit}")
    most = count if limit is None else limit if count is None else minimum(count, limit)
    is_padded = op.attr("pad_to_max_output_size")
    selected = Shape.of(limit if is_padded and limit is not None else op.new_size(at_most=None if is_padded else most))
    # The versions that can pad also tell how many of the results are real.
    return [selected] if is_padded is None else [*[selected] * (op.output_count - 1), Shape.SCALAR]


@shape_fn("CombinedNonMaxSuppression", ranks=(4, 3, 0, 0))
def combined_non_max_suppression(op: OpView, boxes: Shape, scores: Shape, *limits: Shape) -> Sequence[Shape]:
    op.require(not boxes[:2].conflicts_with(scores[:2]), f"the boxes {boxes} do not match the scores {scores}")
    batch = op.require_same(boxes[:2], scores[:2], "the numbers of boxes and scores")[0]
    count = op.scalar(3)
    if op.attr("pad_per_class"):
        count = if_known(minimum, count, Shape.of(op.scalar(2), scores[2]).size)
    detections = Shape.of(batch, op.new_size() if count is None else count)
    return [detections + Shape.of(4), detections, detections, Shape.of(batch)]
