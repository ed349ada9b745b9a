"""Decoding and encoding."""

from __future__ import annotations

from numpy.typing import DTypeLike

from headrace._kernel import apply
from headrace.image._types import Array


def decode_image(
    contents: bytes,
    channels: int | None = None,
    dtype: DTypeLike | None = "uint8",
    expand_animations: bool = False,
    *,
    apply_exif_orientation: bool = True,
    expand_palette: bool = True,
    page: int | None = None,
) -> Array:
    """Decodes a JPEG, PNG, WebP, AVIF, GIF, BMP, TIFF or PNM file to `(height, width, channels)`.

    The format is told by the contents. A cut or damaged file is an error.

    Args:
        contents: The file's bytes.
        channels: 1 for grey, 2 for grey and alpha, 3 for RGB or 4 for RGBA. `None` or 0 keeps
            the file's own, except that CMYK and GIF give RGB. Alpha is dropped without blending.
        dtype: The values are scaled to this type's range, which is 0..1 for floats. `None` keeps
            the file's own, so a 16-bit PNG gives its exact numbers. Signed integers and those of
            32 bits or more are never scaled, and values that `dtype` would clip are an error.
        expand_animations: Whether an animation gives all its frames, or a TIFF all its pages,
            along a new first axis, and not only the first.
        apply_exif_orientation: Whether to turn the image upright, as viewers do.
        expand_palette: `False` gives the numbers that a mask file holds, in the file's own
            dtype: a palette's indices, or a grey image's levels.
        page: The one page or frame to decode, from 0.
    """
    return apply(
        "decode_image",
        contents,
        channels=channels,
        dtype=dtype,
        expand_animations=expand_animations,
        apply_exif_orientation=apply_exif_orientation,
        expand_palette=expand_palette,
        page=page,
    )


def decode_jpeg(
    contents: bytes, channels: int | None = None, *, apply_exif_orientation: bool = True
) -> Array:
    """`decode_image` to uint8. It goes by the contents too, so a misnamed PNG still decodes."""
    return decode_image(contents, channels, apply_exif_orientation=apply_exif_orientation)


def decode_png(
    contents: bytes,
    channels: int | None = None,
    dtype: DTypeLike | None = "uint8",
    *,
    apply_exif_orientation: bool = True,
    expand_palette: bool = True,
) -> Array:
    """`decode_image` for still images. It goes by the contents too."""
    return decode_image(
        contents,
        channels,
        dtype,
        apply_exif_orientation=apply_exif_orientation,
        expand_palette=expand_palette,
    )


def encode_jpeg(
    image: Array,
    *,
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
) -> bytes:
    """Encodes a grey or RGB uint8 image. `quality` is from 0 to 100."""
    return apply(
        "encode_jpeg",
        image,
        quality=quality,
        progressive=progressive,
        optimize_size=optimize_size,
        chroma_downsampling=chroma_downsampling,
    )


def encode_png(image: Array, compression: int = -1) -> bytes:
    """Encodes a uint8 or uint16 image of 1 to 4 channels.

    `compression` is a zlib level from 0 to 9, or -1 for a much quicker encoder.
    """
    return apply("encode_png", image, compression=compression)
