"""Protobuf's variable-length integers, which checkpoints and string tensors use too."""

MAX_VARINT_BYTES = 10


def read_varint(data: bytes, position: int) -> tuple[int, int]:
    """The number at `position` and the position after it. Raises ValueError if it does not end."""
    number = shift = 0
    for byte in data[position : position + MAX_VARINT_BYTES]:
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return number, position + shift // 7
    raise ValueError("a number is cut off")


def varint(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)
