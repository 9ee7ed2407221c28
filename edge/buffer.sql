-- A flight's facts, from which trees are derived. Rows are only ever added, but for `thumbnails`.
-- Arrays are little-endian.

CREATE TABLE flight (
    key TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

CREATE TABLE head (  -- the species head that was flown, so that the buffer can be mapped without its bundle
    card TEXT NOT NULL,  -- JSON
    layer BLOB NOT NULL  -- the bundle's head.npz
);

CREATE TABLE frames (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    placement TEXT NOT NULL,  -- JSON: a perspective camera as registered in flight, or an orthomosaic window
    error_m REAL NOT NULL,
    outlines_px BLOB NOT NULL,  -- float32, crowns x 24 x 2
    scores BLOB NOT NULL,  -- float32
    canopy BLOB,  -- PNG of a mask that spans the whole image
    surveyed BLOB  -- the same, of the part that an orthomosaic window answers for
);

CREATE TABLE photographs (
    frame_id INTEGER PRIMARY KEY REFERENCES frames,
    fix TEXT NOT NULL,  -- JSON: the pose by the tags, and its errors
    features BLOB NOT NULL  -- records of registration.features.FEATURE
);

CREATE TABLE thumbnails (  -- shed when the disk runs low
    frame_id INTEGER PRIMARY KEY REFERENCES frames,
    jpeg BLOB NOT NULL  -- the whole frame, for heights and the report's mosaic
);

CREATE TABLE links (
    later TEXT NOT NULL REFERENCES frames (name),
    earlier TEXT NOT NULL REFERENCES frames (name),
    motion BLOB NOT NULL,  -- complex128: turn and shift
    anchors BLOB NOT NULL,  -- records of registration.features.TIE
    PRIMARY KEY (later, earlier)
);
CREATE INDEX links_by_earlier ON links (earlier);

CREATE TABLE views (
    frame_id INTEGER NOT NULL REFERENCES frames,
    crown INTEGER NOT NULL,  -- its index among the frame's outlines
    embedding BLOB NOT NULL,  -- float16, by the backbone that `flight` names
    crop BLOB NOT NULL,  -- JPEG
    PRIMARY KEY (frame_id, crown)
);

CREATE TABLE skipped (
    name TEXT PRIMARY KEY,
    reason TEXT NOT NULL,
    count INTEGER NOT NULL  -- of frames from this one on, in a video
);

CREATE TABLE seals (
    frame_id INTEGER PRIMARY KEY REFERENCES frames,
    crc INTEGER NOT NULL  -- of the frame's rows: see seals.py
);
