-- Ledger format 2: what happened around the fruit. A NULL end means that it still lasts.

CREATE TABLE lots (
    lot TEXT NOT NULL,
    line INTEGER NOT NULL,
    started_s REAL NOT NULL,
    UNIQUE (lot, line, started_s)
);

CREATE TABLE alarms (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    line INTEGER,
    lot TEXT,
    text TEXT NOT NULL,
    advice INTEGER NOT NULL,
    raised_s REAL NOT NULL,
    cleared_s REAL,
    acknowledged INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX alarms_by_time ON alarms (raised_s);
CREATE INDEX standing_alarms ON alarms (name, line) WHERE cleared_s IS NULL;

CREATE TABLE stoppages (
    id INTEGER PRIMARY KEY,
    line INTEGER NOT NULL,
    lot TEXT,
    cause TEXT NOT NULL,
    text TEXT,
    first_s REAL NOT NULL,
    last_s REAL
);
CREATE INDEX stoppages_by_time ON stoppages (first_s);
CREATE INDEX lasting_stoppages ON stoppages (line) WHERE last_s IS NULL;

CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    first_s REAL NOT NULL,
    last_s REAL NOT NULL,
    ending TEXT,
    in_flight TEXT NOT NULL DEFAULT '[]'
);
