-- Ledger format 2: fruit, and what judged it. docs/records.md describes the columns.

CREATE TABLE decisions (
    id INTEGER PRIMARY KEY,
    time_s REAL NOT NULL,
    lot TEXT,
    connection INTEGER NOT NULL,
    line INTEGER NOT NULL,
    fruit INTEGER NOT NULL,
    grade TEXT,
    lane INTEGER NOT NULL,
    reason TEXT NOT NULL,
    size TEXT,
    deciding_limit TEXT,
    valve TEXT NOT NULL,
    slack_ns INTEGER,
    model_hash TEXT,
    recipe_hash TEXT,
    default_lane INTEGER NOT NULL,
    source TEXT,
    views TEXT,
    marks TEXT NOT NULL,
    complete INTEGER NOT NULL,
    diameter_mm REAL,
    mass_g REAL,
    area_scale REAL,
    axis_ratio REAL,
    brightness REAL,
    green_pct REAL,
    nominal_light_mm2 REAL,
    nominal_severe_mm2 REAL,
    nominal_decay_mm2 REAL,
    defect_pct REAL,
    score REAL,
    defect_count INTEGER,
    colour_index REAL,
    novelty REAL,
    coverage_pct REAL,
    weighed INTEGER NOT NULL DEFAULT 0,
    lap INTEGER NOT NULL DEFAULT 0,
    lane_reached INTEGER AS ({lane_reached})
);
CREATE INDEX decisions_by_lot ON decisions (lot);

CREATE TABLE recipes (hash TEXT PRIMARY KEY, text TEXT NOT NULL, name TEXT);
CREATE TABLE models (hash TEXT PRIMARY KEY, taught TEXT, name TEXT);

CREATE TABLE gaps (
    id INTEGER PRIMARY KEY,
    record TEXT NOT NULL,
    cause TEXT NOT NULL,
    lot TEXT,
    line INTEGER,
    first_s REAL NOT NULL,
    last_s REAL NOT NULL,
    count INTEGER NOT NULL
);
CREATE INDEX gaps_by_time ON gaps (last_s);
