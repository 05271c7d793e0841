-- Brings format 1's tables to those of decisions.sql. No row is copied, so a ledger that fills
-- most of its disk can still be upgraded.

-- ALTER TABLE cannot drop a constraint. Its index becomes a plain one, which can be dropped.
PRAGMA writable_schema = ON;
UPDATE sqlite_master SET sql = replace(sql, ',
    UNIQUE (connection, line, fruit)', '') WHERE name = 'decisions';
UPDATE sqlite_master
SET name = 'old_key', sql = 'CREATE INDEX old_key ON decisions (connection, line, fruit)'
WHERE name = 'sqlite_autoindex_decisions_1';
PRAGMA writable_schema = RESET;
DROP INDEX old_key;

ALTER TABLE decisions ADD defect_count INTEGER;
ALTER TABLE decisions ADD colour_index REAL;
ALTER TABLE decisions ADD novelty REAL;
ALTER TABLE decisions ADD coverage_pct REAL;
ALTER TABLE decisions ADD weighed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE decisions ADD lap INTEGER NOT NULL DEFAULT 0;
ALTER TABLE decisions ADD lane_reached INTEGER AS ({lane_reached});
ALTER TABLE recipes ADD name TEXT;
ALTER TABLE models ADD name TEXT;
