"""Fourier transforms and audio."""

from collections.abc import Sequence

from tftrim.core.dims import Shape, maximum, minimum
from tftrim.semantics.registry import shape_fn
from tftrim.semantics.view import OpView
from tftrim.semantics.windows import spelled_sizes


def _transformed_axes(op: OpView) -> int:
    return {"2D": 2, "3D": 3}.get(op.name[-2:], 1)


@shape_fn("FFT", "FFT2D", "FFT3D", "IFFT", "IFFT2D", "IFFT3D")
def complex_transform(op: OpView, signal: Shape) -> Shape:
    return signal.with_rank_at_least(_transformed_axes(op))


@shape_fn("IRFFT", "IRFFT2D", "IRFFT3D", ranks=(None, 1))
def inverse_real_transform(op: OpView, signal: Shape, lengths: Shape) -> Shape:
    axes = _transformed_axes(op)
    return signal.with_rank_at_least(axes)[:-axes] + spelled_sizes(op, 1, axes)


@shape_fn("RFFT", "RFFT2D", "RFFT3D", ranks=(None, 1))
def real_transform(op: OpView, signal: Shape, lengths: Shape) -> Shape:
    """The last axis keeps the half of the frequencies that the rest mirror, and none of a length of 0."""
    whole = inverse_real_transform(op, signal, lengths)
    length = whole[-1]
    return whole if length is None else whole.with_dim(-1, minimum(length, length // 2 + 1))


@shape_fn("DecodeWav", ranks=(0,))
def decode_wav(op: OpView, contents: Shape) -> Sequence[Shape]:
    sizes = op.attr("desired_samples"), op.attr("desired_channels")
    return [Shape([None if size < 0 else size for size in sizes]), Shape.SCALAR]


@shape_fn("EncodeWav", ranks=(2, 0))
def encode_wav(op: OpView, audio: Shape, sample_rate: Shape) -> Shape:
    return Shape.SCALAR


@shape_fn("AudioSpectrogram", ranks=(2,))
def spectrogram(op: OpView, audio: Shape) -> Shape:
    (samples, channels), window, stride = audio, op.attr("window_size"), op.attr("stride")
    op.require(window > 1 and stride > 0, f"cannot step a window of {window} samples by {stride}")
    frames = None if samples is None else maximum((samples - window) // stride + 1, 0)
    transform_length = 1 << (window - 1).bit_length()
    return Shape.of(channels, frames, transform_length // 2 + 1)


@shape_fn("Mfcc", ranks=(3, 0))
def mel_cepstrum(op: OpView, spectrum: Shape, sample_rate: Shape) -> Shape:
    count = op.attr("dct_coefficient_count")
    op.require(count >= 0, f"dct_coefficient_count is negative: {count}")
    return spectrum.with_dim(2, count)
