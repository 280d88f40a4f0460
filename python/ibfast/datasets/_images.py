"""The pixels of image files: upright, laid on white, and with every bit, band and page."""

import io
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from ibfast.datasets._limits import require_room

# Pillow would hand some other formats to outside programs.
_FORMATS = {"PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF", "TGA", "PCX"}
_BITS, _PHOTOMETRIC, _SAMPLES, _SAMPLE_FORMAT = 258, 262, 277, 339  # TIFF's tags
_AS_ARRAYS = "read the images with another library, and save them with numpy.savez"


def stacked(files: Mapping[str, Path | io.BytesIO], size: int) -> NDArray[Any]:
    """From files by their names, which take `size` bytes in all."""

    def form(image: NDArray[Any]) -> str:
        return f"{image.shape[1]} wide and {image.shape[0]} high, of {image.dtype}"

    images: list[NDArray[Any]] = []
    for name, file in files.items():
        try:
            image = _pixels(file.read_bytes() if isinstance(file, Path) else file.getvalue())
        except (ValueError, MemoryError, Image.DecompressionBombError) as error:
            raise ValueError(f"{name}: {error}") from error
        except Exception as error:  # Pillow's parsers raise errors of every type
            raise ValueError(
                f"{name} is damaged, or has a format or bands that ibfast does not read; "
                f"remove it, or {_AS_ARRAYS}"
            ) from error
        if not images or image.ndim > images[-1].ndim:
            require_room(f"the array of {len(files)} images", len(files) * image.nbytes, size)
        images.append(image)
        if form(image) != form(images[0]):
            raise ValueError(
                f"{next(iter(files))} is {form(images[0])}, but {name} is {form(image)}; "
                "expected images of one size and depth"
            )
    if any(image.ndim == 3 for image in images):
        images = [image if image.ndim == 3 else np.dstack([image] * 3) for image in images]
    return np.stack(images)


def _pixels(data: bytes) -> NDArray[Any]:
    """Grey or RGB. Only grey can have more than 8 bits."""
    formats = sorted(_FORMATS.intersection(Image.registered_extensions().values()))
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        image: Any = Image.open(io.BytesIO(data), formats=formats)
    # Pillow takes four bytes for each pixel, in each of a few copies.
    require_room(f"an image of {image.size}", 16 * image.width * image.height, len(data))
    # Pillow stretches a PGM or PPM file unless its largest value is 255 or 65,535.
    stretched = image.format == "PPM" and image.mode != "1" and image.tile[0][0] != "raw"
    largest = image.tile[0][3][-1] if stretched else None
    deep = image.mode.startswith(("I", "F"))
    if lost := _loss(image, data, deep, largest):
        raise ValueError(f"it has {lost}, which would be lost; {_AS_ARRAYS}")
    kind = np.uint16 if deep and image.format in ("PPM", "PNG") and image.mode != "F" else None
    ImageOps.exif_transpose(image, in_place=True)
    if not deep:
        mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
        image = (_on_white(image) if image.has_transparency_data else image).convert(mode)
    pixels = np.asarray(image, kind)
    if largest:
        pixels = np.rint(pixels * (largest / np.iinfo(pixels.dtype).max)).astype(pixels.dtype)
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)


def _loss(image: Any, data: bytes, deep: bool, largest: int | None) -> str | None:
    """What the file holds, but Pillow's grey or RGB pixels would not."""
    bits = (largest or 1).bit_length()
    if image.format == "PNG":
        bits = data[24]
    elif image.format == "AVIF":
        bits = 10 if data[data.find(b"av1C") + 6] & 0x40 else 8  # the flag high_bitdepth
    elif image.format == "JPEG2000":
        bits = 1 + data[data.find(b"\xff\x4f\xff\x51") + 42]  # in the segment SIZ
        if bits not in (8, 16):
            return f"samples of {bits % 128} bits"
    elif image.format == "TIFF":
        tags = image.tag_v2
        bits, signed = np.max(tags.get(_BITS, 1)), np.max(tags.get(_SAMPLE_FORMAT, 1)) > 1
        # Writers mark a further band as transparency, even if it is infrared.
        opaque = image.mode in ("LA", "RGBA") and image.getextrema()[-1] == (255, 255)
        if (bands := tags.get(_SAMPLES, 1)) not in (1, 3) and not opaque:
            return f"{bands} bands"
        if (bits, signed) in ((8, True), (32, False)):
            return "a type of integer"
        if deep and tags.get(_PHOTOMETRIC) == 0:
            return "white as zero"
    elif image.format == "PPM" and data.count(data[: image.tile[0][2]]) > 1:  # its header again
        return "several frames"
    # The further frames of a camera's JPEG file are previews.
    if getattr(image, "n_frames", 1) > 1 and image.format != "MPO":
        return f"{image.n_frames} pages or frames"
    return "more than 8 bits in each band" if bits > 8 and not deep else None


def _on_white(image: Image.Image) -> Image.Image:
    image = image.convert("RGBA")
    laid = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    if np.min(laid.getextrema()) == 255 and np.ptp(image.getchannel("A").getextrema()):
        raise ValueError("it is white on transparent, and blank on white; give it a background")
    return laid
