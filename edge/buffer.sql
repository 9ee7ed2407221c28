-- A flight's facts. Rows are only ever added; trees are derived from them. Arrays are little-endian.

CREATE TABLE flight (
    key TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

CREATE TABLE frames (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    placement TEXT NOT NULL,  -- JSON: a perspective camera or an orthomosaic window
    error_m REAL NOT NULL,
    outlines_px BLOB NOT NULL,  -- float32, crowns x 24 x 2
    scores BLOB NOT NULL  -- float32
);

CREATE TABLE views (
    frame_id INTEGER NOT NULL REFERENCES frames,
    crown INTEGER NOT NULL,  -- its index among the frame's outlines
    embedding BLOB NOT NULL,  -- float16, by the backbone that `flight` names
    crop BLOB NOT NULL,  -- JPEG
    PRIMARY KEY (frame_id, crown)
);

CREATE TABLE skipped (
    name TEXT PRIMARY KEY,
    reason TEXT NOT NULL
);
