"""Whether to fly again: gaps, thin overlap, blur and skipped frames, in the archive's latest survey."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
import shapely

from treescout.archive.report.frames import StoredFrame, footprints_m
from treescout.archive.stores.base import Store, shapes_of
from treescout.edge.frame import Skipped
from treescout.edge.images import decode_image, resize
from treescout.edge.threads import mapped_ahead

Level = Literal["ok", "warn", "fail"]
VERDICTS: dict[Level, str] = {
    "fail": "Fly again: part of this survey cannot be trusted.",
    "warn": "Usable, with reservations.",
    "ok": "No need to fly again.",
}
MIN_GAP_M2 = 25.0
MAX_GAP_SHARE = 0.02
SEEN_ONCE_SHARES = (0.1, 0.5)  # from which it is a reservation, and a reason to fly again
MAX_SPOILT_SHARE = 0.2  # of the frames: blurred, or matched with no other
SAMPLES = 5000
COARSE_PX = 4
MIN_SHARPNESS = 0.28  # what a smear of about three pixels leaves; sharp flights have 0.33 to 0.6
DIRECTIONS = np.array([(0, 1), (1, 0), (1, 1), (1, -1)])
EXAMPLES = 3


@dataclass(frozen=True)
class Check:
    subject: str
    level: Level
    finding: str


@dataclass(frozen=True)
class Inspection:
    checks: list[Check]
    gaps_m: np.ndarray
    blurred: list[StoredFrame]

    @property
    def level(self) -> Level:
        return next(level for level in VERDICTS if any(check.level == level for check in self.checks))

    @property
    def verdict(self) -> str:
        return VERDICTS[self.level]


def inspect_survey(store: Store, frames: list[StoredFrame]) -> Inspection:
    flights = store.select("flights", "latest")
    flight_ids = {flight["flight_id"] for flight in flights}
    frames = [frame for frame in frames if frame.flight_id in flight_ids]
    photographs = [frame for frame in frames if frame.size_px]
    survey_m = shapely.union_all(shapes_of(store.select_in("survey", "flight_id", flight_ids)))
    meant_m = _meant_m(survey_m, photographs)
    gaps_m = shapely.get_parts(meant_m - survey_m)
    gaps_m = gaps_m[shapely.area(gaps_m) >= MIN_GAP_M2]

    checks, blurred = [_coverage(gaps_m, survey_m, meant_m if photographs else None)], list[StoredFrame]()
    if photographs:
        pictured = ((frame, jpeg) for frame in photographs if (jpeg := frame.thumbnail(store)))
        measured = list(mapped_ahead(lambda each: (each[0], sharpness(decode_image(each[1]))), pictured))
        blurred = [frame for frame, value in measured if value < MIN_SHARPNESS]
        checks += [_overlap(store, photographs, meant_m & survey_m), _blur(blurred, len(measured))]
    rows = store.select_in("fact_skipped", "flight_id", flight_ids)
    checks.append(_skipped([Skipped(row["name"], row["reason"], row["count"]) for row in rows], len(frames)))
    if not all(flight["ended"] for flight in flights):
        checks.append(Check("Flight", "warn", "It has not ended, so its trees are provisional."))
    return Inspection(checks, gaps_m, blurred)


def sharpness(thumbnail: np.ndarray) -> float:
    """Fine detail as a share of coarse detail, along whichever direction has least. Contrast does not change it.

    Under a heavy blur only noise is left of the finest detail, so the picture is also tried at a smaller size.
    """
    height, width = thumbnail.shape[:2]
    smaller = resize(thumbnail, width // COARSE_PX + 1, height // COARSE_PX + 1)
    greens = (each[..., 1].astype(np.float32) for each in (thumbnail[height // 4 : -height // 4], smaller))
    return min(_detail(green, step) / _detail(green, COARSE_PX * step) for green in greens for step in DIRECTIONS)


def _detail(image: np.ndarray, step_px: np.ndarray) -> float:
    """The size of the second differences, over a step down and across."""
    height, width = np.subtract(image.shape, 2 * COARSE_PX)
    before, middle, after = (
        image[top:, left:][:height, :width] for top, left in COARSE_PX + np.outer((-1, 0, 1), step_px)
    )
    return cv2.norm(before + after, 2 * middle) + 1e-6


def _meant_m(survey_m: shapely.Geometry, photographs: list[StoredFrame]) -> shapely.Geometry:
    """The ground that was meant to be seen: any hole in the survey, and what lies close between its frames."""
    filled_m = shapely.union_all(shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(survey_m))))
    if not photographs:
        return filled_m
    outlines_m = footprints_m(photographs)
    side_m = float(np.sqrt(np.median(shapely.area(outlines_m))))
    closed_m = filled_m.simplify(1).buffer(side_m, join_style="mitre").buffer(-side_m, join_style="mitre")
    # The ragged rim of a survey is no gap, and is seen only once.
    return closed_m & shapely.multipoints(shapely.centroid(outlines_m)).convex_hull.buffer(side_m / 10)


def _coverage(gaps_m: np.ndarray, survey_m: shapely.Geometry, meant_m: shapely.Geometry | None) -> Check:
    if not len(gaps_m):
        # A gap of several strips cannot be told from the ground between two sites.
        if meant_m and (pieces := (shapely.area(shapely.get_parts(survey_m | meant_m)) >= MIN_GAP_M2).sum()) > 1:
            finding = (
                f"The survey is in {pieces} pieces. If the ground between them was meant to be seen, fly it again."
            )
            return Check("Coverage", "warn", finding)
        return Check("Coverage", "ok", f"No gaps in {survey_m.area / 1e4:,.2f} ha.")
    area_m2 = shapely.area(gaps_m).sum()
    share = area_m2 / (area_m2 + survey_m.area)
    finding = (
        f"{_some(len(gaps_m), 'gap')} of {area_m2:,.0f} m² in all, or {share:.1%} of the site. The map marks them."
    )
    return Check("Coverage", "fail" if share > MAX_GAP_SHARE else "warn", finding)


def _overlap(store: Store, photographs: list[StoredFrame], inner_m: shapely.Geometry) -> Check:
    tied = set()
    for flight_id in {frame.flight_id for frame in photographs}:
        links = store.query("SELECT earlier, later FROM fact_links WHERE flight_id = ?", [flight_id])
        tied |= {(flight_id, name) for link in links for name in link}
    untied = [frame for frame in photographs if (frame.flight_id, frame.name) not in tied]

    # Places are drawn from the frames, so one that n frames see is drawn n times too often.
    outlines_m, rng = footprints_m(photographs), np.random.default_rng(0)
    corners_m = shapely.get_coordinates(outlines_m).reshape(-1, 5, 2)[rng.integers(len(outlines_m), size=SAMPLES)]
    sides_m = corners_m[:, [1, 3]] - corners_m[:, :1]
    xy_m = corners_m[:, 0] + (rng.random((SAMPLES, 2, 1)) * sides_m).sum(axis=1)
    shapely.prepare(inner_m)
    places = shapely.STRtree(shapely.points(xy_m[shapely.contains_xy(inner_m, xy_m)]))
    views = np.unique(places.query(outlines_m, "intersects")[1], return_counts=True)[1]
    once, usual = ((views == 1).sum() / (1 / views).sum(), len(views) / (1 / views).sum()) if len(views) else (1, 1)

    findings = [f"A place is in {usual:.1f} frames on average."]
    if once > SEEN_ONCE_SHARES[0]:
        findings.append(f"{once:.0%} of the site is in only one, where trees are poorly placed.")
    if untied:
        findings.append(f"{_some(len(untied), 'frame')} matched no other: {_examples(untied)}.")
    failed = once > SEEN_ONCE_SHARES[1] or len(untied) > MAX_SPOILT_SHARE * len(photographs)
    return Check("Overlap", "fail" if failed else "warn" if findings[1:] else "ok", " ".join(findings))


def _blur(blurred: list[StoredFrame], measured: int) -> Check:
    if not measured:
        return Check("Sharpness", "warn", "It could not be measured, because the disk had no room for thumbnails.")
    if not blurred:
        return Check("Sharpness", "ok", f"No blur in {_some(measured, 'frame')}.")
    finding = f"Blur in {len(blurred)} of {_some(measured, 'frame')}: {_examples(blurred)}."
    return Check("Sharpness", "fail" if len(blurred) > MAX_SPOILT_SHARE * measured else "warn", finding)


def _skipped(skipped: list[Skipped], used: int) -> Check:
    """Never a reason to fly again by themselves: what they cost shows as gaps and thin overlap."""
    if not skipped:
        return Check("Skipped frames", "ok", f"None of {used:,}.")
    counts = Counter[str]()
    for each in skipped:
        counts[each.kind] += each.count
    reasons = "; ".join(f"{kind} ({count:,})" for kind, count in counts.most_common(EXAMPLES))
    more = "; and others" * (len(counts) > EXAMPLES)
    return Check("Skipped frames", "warn", f"{counts.total():,}, against {used:,} used: {reasons}{more}.")


def _some(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _examples(frames: list[StoredFrame]) -> str:
    return ", ".join(frame.name for frame in frames[:EXAMPLES]) + " and others" * (len(frames) > EXAMPLES)
