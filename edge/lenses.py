"""A camera's model, from the best evidence that its pictures come with."""

import math

from treescout.edge.camera import Camera
from treescout.edge.config import Calibration
from treescout.edge.errors import UnusableFrameError
from treescout.edge.metadata import Metadata

MIN_SIDE_PX = 200
FILM_DIAGONAL_MM = 43.27
USUAL_DJI_35MM = 26.0
GIVE_THE_LENS = "give `camera.field_of_view_deg` or `calibration` in a --config file"
NO_LENS = f"a video does not say what its lens is: {GIVE_THE_LENS}"
MM_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}  # by FocalPlaneResolutionUnit
PLAUSIBLE_FOCAL = (0.25, 8.0)  # in image widths; outside this, the tags describe another size of image
THERMAL_MODELS = ("FLIR", "XT2")
DUAL_CAMERA_MAKERS = ("DJI", "AUTEL", "FLIR", "PARROT", "SKYDIO")
THERMAL_SOURCES = ("drone-dji:ImageSource", "Camera:BandName", "exif:ImageDescription")
THERMAL_SIZES_PX = ((640, 512), (336, 256), (1280, 1024))


def require_colour(metadata: Metadata) -> None:
    if metadata.bands < 3:
        raise UnusableFrameError("a single-band image; crowns are found in colour photographs")
    if _is_thermal(metadata):
        raise UnusableFrameError("a thermal image; crowns are found in colour photographs")


def read_camera(metadata: Metadata, calibration: Calibration | None = None) -> Camera:
    width_px, height_px = metadata.size_px
    if min(metadata.size_px) < MIN_SIDE_PX:
        raise UnusableFrameError(f"too small: {width_px} x {height_px} pixels, and the least is {MIN_SIDE_PX} a side")
    found = [calibration] if calibration else [read(metadata) for read in (_dji, _pix4d, _focal_plane, _film)]
    for each in filter(None, found):
        if calibration or PLAUSIBLE_FOCAL[0] < each.focal_px / each.width_px < PLAUSIBLE_FOCAL[1]:
            return _resized(each, metadata.size_px)
    raise UnusableFrameError(f"no usable focal length in its tags; {GIVE_THE_LENS}")


def video_camera(size_px: tuple[int, int], calibration: Calibration | None, focal_35mm: float) -> Camera:
    """Only DJI's subtitles come without a calibration, and the older ones without a focal length either."""
    focal_35mm = focal_35mm if focal_35mm > 0 else USUAL_DJI_35MM
    return _resized(calibration, size_px) if calibration else Camera.pinhole(*size_px, _film_px(size_px, focal_35mm))


def _resized(calibration: Calibration, size_px: tuple[int, int]) -> Camera:
    scale = size_px[0] / calibration.width_px
    x_px, y_px = calibration.centre_px or (calibration.width_px / 2, size_px[1] / scale / 2)
    return Camera(*size_px, calibration.focal_px * scale, (x_px * scale, y_px * scale), calibration.distortion)


def _is_thermal(metadata: Metadata) -> bool:
    camera = f"{metadata.text('exif:Make')} {metadata.text('exif:Model')}".upper()
    source = " ".join(metadata.text(name) for name in THERMAL_SOURCES).lower()
    original_px = tuple(metadata.number(f"exif:ExifImage{side}") for side in ("Width", "Height"))
    return (
        any(word in source for word in ("infrared", "lwir", "whitehot"))
        or (original_px in THERMAL_SIZES_PX and any(maker in camera for maker in DUAL_CAMERA_MAKERS))
        or (metadata.size_px in THERMAL_SIZES_PX and any(model in camera for model in THERMAL_MODELS))
    )


def _calibration(width_px: float | None, focal_px: float | None, **rest: object) -> Calibration | None:
    if not width_px or not focal_px or not 1 <= width_px < 1e6 or not 0 < focal_px < 1e7:
        return None
    return Calibration.model_validate({"width_px": round(width_px), "focal_px": focal_px, **rest})


def _original_width_px(metadata: Metadata) -> float:
    """Resized files keep the original's tags, and so do files whose pixels were turned upright."""
    sides_px = [metadata.number(f"exif:ExifImage{side}") or 0 for side in ("Width", "Height")]
    return metadata.size_px[0] * (max(sides_px) / max(metadata.size_px) if sides_px[0] else 1)


def _dji(metadata: Metadata) -> Calibration | None:
    width_px = 2 * (metadata.number("drone-dji:CalibratedOpticalCenterX") or _original_width_px(metadata) / 2)
    dewarp = metadata.numbers("drone-dji:DewarpData")
    if len(dewarp) != 9 or metadata.number("drone-dji:DewarpFlag"):  # the flag says that the camera undid it
        return _calibration(width_px, metadata.number("drone-dji:CalibratedFocalLength"))
    fx, fy, cx, cy, *distortion = dewarp
    centre_px = (width_px / 2 + cx, width_px / 2 * metadata.size_px[1] / metadata.size_px[0] + cy)
    return _calibration(width_px, (fx + fy) / 2, centre_px=centre_px, distortion=distortion)


def _px_per_mm(metadata: Metadata) -> float:
    unit_mm = MM_PER_UNIT.get(int(metadata.number("exif:FocalPlaneResolutionUnit") or 2), math.inf)
    return (metadata.number("exif:FocalPlaneXResolution") or 0) / unit_mm


def _pix4d(metadata: Metadata) -> Calibration | None:
    centre_mm, distortion = (metadata.numbers(f"Camera:{tag}") for tag in ("PrincipalPoint", "PerspectiveDistortion"))
    upright = metadata.size_px[0] < metadata.size_px[1]  # the sensor's axes are no longer the file's
    if upright or len(centre_mm) != 2 or len(distortion) != 5:
        return None
    k1, k2, k3, p1, p2 = distortion
    scale = _px_per_mm(metadata)
    return _calibration(
        _original_width_px(metadata),
        scale * (metadata.number("Camera:PerspectiveFocalLength") or 0),
        centre_px=[scale * each for each in centre_mm],
        distortion=(k1, k2, p1, p2, k3),
    )


def _focal_plane(metadata: Metadata) -> Calibration | None:
    focal_px = _px_per_mm(metadata) * (metadata.number("exif:FocalLength") or 0)
    physical, film = _calibration(_original_width_px(metadata), focal_px), _film(metadata)
    # An editor that resizes may rewrite the image's width and leave the focal plane's resolution.
    if (
        physical
        and film
        and abs(math.log(physical.focal_px / physical.width_px * film.width_px / film.focal_px)) > 0.15
    ):
        return None
    return physical


def _film(metadata: Metadata) -> Calibration | None:
    focal_35mm = metadata.number("exif:FocalLengthIn35mmFilm") or 0
    return _calibration(metadata.size_px[0], _film_px(metadata.size_px, focal_35mm))


def _film_px(size_px: tuple[int, int], focal_35mm: float) -> float:
    long_px, short_px = max(size_px), min(size_px)
    if long_px > 1.6 * short_px:  # a 16:9 crop, whose 35 mm focal length is that of the whole 4:3 sensor
        short_px = round(0.75 * long_px)
    return focal_35mm / FILM_DIAGONAL_MM * math.hypot(long_px, short_px)
