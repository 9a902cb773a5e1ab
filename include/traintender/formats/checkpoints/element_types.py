"""The types that a tensor's values may have, and how their bits show a value that is not finite."""

from dataclasses import dataclass

import numpy as np

from traintender.core.errors import BadInputError

Bytes = bytes | memoryview


@dataclass(frozen=True)
class ElementType:
    """One of torch's dtypes."""

    name: str  # torch's
    code: str | None  # safetensors', if it has the type
    bits: int
    infinity: int | None = None  # its bits in an IEEE number, or in each half of a complex one; above them lies NaN
    nans: tuple[int, ...] = ()  # the bytes that mean NaN in a type that has no infinity
    packs: int = 1  # how many values of safetensors one of torch's elements holds

    def find_not_finite(self, data: Bytes) -> tuple[bool, bool]:
        """Whether these values hold NaN and, if not, whether they hold an infinity."""
        if self.infinity is None or not len(data):
            return any(bool((np.frombuffer(data, np.uint8) == nan).any()) for nan in self.nans), False
        width = (self.infinity.bit_length() + 1) // 8
        # Read as signed, the largest is the largest positive value. Read as unsigned, it is the most negative one.
        positive = int(np.frombuffer(data, f"<i{width}").max())
        negative = int(np.frombuffer(data, f"<u{width}").max()) - (1 << 8 * width - 1)
        return max(positive, negative) > self.infinity, max(positive, negative) == self.infinity


_HALF, _SINGLE, _DOUBLE = 0x7C00, 0x7F80 << 16, 0x7FF0 << 48
_TYPES = [
    ElementType("bool", "BOOL", 8),
    *(ElementType(f"int{bits}", f"I{bits}", bits) for bits in (8, 16, 32, 64)),
    *(ElementType(f"uint{bits}", f"U{bits}", bits) for bits in (8, 16, 32, 64)),
    ElementType("float64", "F64", 64, _DOUBLE),
    ElementType("float32", "F32", 32, _SINGLE),
    ElementType("float16", "F16", 16, _HALF),
    ElementType("bfloat16", "BF16", 16, 0x7F80),
    ElementType("complex128", None, 128, _DOUBLE),
    ElementType("complex64", "C64", 64, _SINGLE),
    ElementType("complex32", None, 32, _HALF),
    ElementType("float8_e5m2", "F8_E5M2", 8, 0x7C),
    ElementType("float8_e4m3fn", "F8_E4M3", 8, nans=(0x7F, 0xFF)),
    ElementType("float8_e5m2fnuz", "F8_E5M2FNUZ", 8, nans=(0x80,)),
    ElementType("float8_e4m3fnuz", "F8_E4M3FNUZ", 8, nans=(0x80,)),
    ElementType("float8_e8m0fnu", "F8_E8M0", 8, nans=(0xFF,)),
    ElementType("float6_e2m3fn", "F6_E2M3", 6),
    ElementType("float6_e3m2fn", "F6_E3M2", 6),
    ElementType("float4_e2m1fn_x2", "F4", 8, packs=2),
    # Quantized tensors are read as the float32 values that they stand for.
    *(ElementType(name, None, 32, _SINGLE) for name in ("qint8", "quint8", "qint32", "quint4x2", "quint2x4")),
]
_BY_NAME_OR_CODE = {key: one for one in _TYPES for key in (f"torch.{one.name}", one.code) if key}


def element_type(spelling: str, tensor: str) -> ElementType:
    """The type that torch spells as in `torch.float32`, or safetensors as in `F32`."""
    if spelling not in _BY_NAME_OR_CODE:
        raise BadInputError(f"`{tensor}` has the type {spelling}, which traintender does not know; save it as another")
    return _BY_NAME_OR_CODE[spelling]
