-- The step from format 2 to format 3. Its time must not grow with the number of scalars.

-- _files.head and _files.tail now hold digests: see events/fingerprints.py. By these a file is found wherever it was.
CREATE INDEX _files_by_head ON _files (head);

-- Every index takes a page, also in an empty database. So these two tables are made anew, with keys that spare one.
CREATE TEMP TABLE _old_sources AS SELECT * FROM _sources;
DROP TABLE _sources;
CREATE TABLE _sources (
  source_id INTEGER PRIMARY KEY,
  location TEXT NOT NULL,  -- this and the next six are as in formats 1 and 2
  name TEXT NOT NULL,
  checksum INTEGER NOT NULL,
  exclude TEXT NOT NULL,
  skip TEXT NOT NULL,
  settings TEXT NOT NULL DEFAULT '[]',
  link TEXT NOT NULL DEFAULT '[]',
  metrics TEXT NOT NULL DEFAULT '[]',  -- JSON: globs of metric files, besides the usual names
  UNIQUE (name, location)
);
INSERT INTO _sources SELECT *, '[]' FROM _old_sources;
DROP TABLE _old_sources;

CREATE TEMP TABLE _old_problems AS SELECT * FROM _source_problems;
DROP TABLE _source_problems;
CREATE TABLE _source_problems (
  source_id INTEGER NOT NULL,
  directory TEXT NOT NULL,
  kind TEXT NOT NULL,
  message TEXT NOT NULL,
  PRIMARY KEY (source_id, directory, kind, message) ON CONFLICT IGNORE
) WITHOUT ROWID;
INSERT INTO _source_problems SELECT * FROM _old_problems;
DROP TABLE _old_problems;

-- An import looks up the runs that are gone only when their directories turn up.
DROP INDEX _run_dirs_by_source;
CREATE INDEX _run_dirs_by_source ON _run_dirs (source_id, directory);

-- Each distinct set of settings, once.
CREATE TABLE _layers (
  layer_id INTEGER PRIMARY KEY,
  digest BLOB NOT NULL UNIQUE,  -- of the next two
  plain TEXT NOT NULL,  -- a JSON object of the numbers, flags, strings and nulls
  special TEXT NOT NULL  -- a JSON object of the rest, each as text: a list's JSON, or NaN
);

-- The settings that one origin gives one run. Those of the hparams plugin are in _hparams.
CREATE TABLE _run_layers (
  run_id INTEGER NOT NULL,
  family INTEGER NOT NULL,  -- the lowest rank of its kind of origin; a run's layers of one family are replaced together
  slot TEXT NOT NULL,
  rank INTEGER NOT NULL,  -- the lowest wins
  origin TEXT NOT NULL,
  layer_id INTEGER NOT NULL,
  PRIMARY KEY (run_id, family, slot, rank, origin)
) WITHOUT ROWID;

INSERT OR IGNORE INTO _layers (digest, plain, special)
SELECT _layer_digest(plain, special), plain, special FROM _settings;
INSERT OR REPLACE INTO _run_layers
SELECT run_id, family, slot, rank, origin, layer_id
FROM _settings s CROSS JOIN _layers ON digest = _layer_digest(s.plain, s.special);
DROP TABLE _settings;

CREATE INDEX _run_layers_by_layer ON _run_layers (layer_id);

CREATE TRIGGER _delete_unused_layer AFTER DELETE ON _run_layers
WHEN NOT EXISTS (SELECT 1 FROM _run_layers WHERE layer_id = old.layer_id)
BEGIN DELETE FROM _layers WHERE layer_id = old.layer_id; END;

-- A hyperparameter as a setting, where that has another name, or another type and value: see settings/spellings.py.
ALTER TABLE _hparams ADD COLUMN setting_name TEXT;
ALTER TABLE _hparams ADD COLUMN setting_value;
ALTER TABLE _hparams ADD COLUMN setting_type TEXT;

CREATE VIEW _hparams_as_settings AS
SELECT item_id, coalesce(setting_name, name) AS name, iif(setting_type IS NULL, value, setting_value) AS value,
       coalesce(setting_type, type) AS type
FROM _hparams;

-- Every value that any origin gives a run. A layer is parsed once, however many runs have it.
DROP VIEW _setting_candidates;
CREATE VIEW _setting_candidates AS
SELECT run_id, key AS name, value,
       CASE WHEN type IN ('integer', 'real') THEN 'number' WHEN type IN ('true', 'false') THEN 'bool'
            WHEN type = 'text' THEN 'string' ELSE 'null' END AS type,
       origin, rank
FROM _layers CROSS JOIN json_each(plain) CROSS JOIN _run_layers USING (layer_id)
UNION ALL
SELECT run_id, key, nullif(value, 'NaN'), CASE value WHEN 'NaN' THEN 'number' ELSE 'json' END, origin, rank
FROM _layers CROSS JOIN json_each(special) CROSS JOIN _run_layers USING (layer_id)
UNION ALL
SELECT run_id, name,
       CASE WHEN type IN ('number', 'bool') AND abs(value) <= 9007199254740992 AND value = CAST(value AS INTEGER)
            THEN CAST(value AS INTEGER) ELSE value END,
       type, 'hparams', 1001 - 1.0 / (1 + distance)
FROM _hparams_of_runs CROSS JOIN _hparams_as_settings USING (item_id);

-- A condition on the name reaches the layers through a window, which it does not through GROUP BY.
DROP VIEW settings;
CREATE VIEW settings AS
SELECT experiment, run, name, value, type, origin FROM (
  SELECT experiment_name AS experiment, run_name AS run, name, value, type, origin,
         row_number() OVER (PARTITION BY experiment_name, run_name, name ORDER BY rank) AS place
  FROM Experiments JOIN Runs USING (experiment_id) JOIN _setting_candidates USING (run_id))
WHERE place = 1;

-- Scalars, 16 to a row: see store/scalars/packs.py. The id is last, as in _points.
CREATE TABLE _packs (
  first_step INTEGER, stride INTEGER, steps TEXT,
  value_divisor REAL, v0, v1, v2, v3, v4, v5, v6, v7, v8, v9, v10, v11, v12, v13, v14, v15,
  time_base INTEGER, time_divisor REAL, t0, t1, t2, t3, t4, t5, t6, t7, t8, t9, t10, t11, t12, t13, t14, t15,
  pack_id INTEGER PRIMARY KEY
);
CREATE TABLE _slots (slot INTEGER PRIMARY KEY);
INSERT INTO _slots VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9), (10), (11), (12), (13), (14), (15);

-- Every slot of every pack, used or not. One CASE is quicker than a tree of them, and than iif().
-- The casts let a column be compared with a number that is given as text, as a table's can.
CREATE VIEW _packed_points AS
SELECT pack_id, slot,
       CAST(first_step + CASE WHEN steps IS NULL THEN slot * stride
         ELSE CAST(substr(steps, slot * stride + 1, stride) AS INTEGER) END AS INTEGER) AS step,
       CAST((time_base +
         CASE slot WHEN 0 THEN t0 WHEN 1 THEN t1 WHEN 2 THEN t2 WHEN 3 THEN t3 WHEN 4 THEN t4 WHEN 5 THEN t5
         WHEN 6 THEN t6 WHEN 7 THEN t7 WHEN 8 THEN t8 WHEN 9 THEN t9 WHEN 10 THEN t10 WHEN 11 THEN t11
         WHEN 12 THEN t12 WHEN 13 THEN t13 WHEN 14 THEN t14 ELSE t15 END) / time_divisor AS REAL) AS wall_time,
       CAST(
         CASE slot WHEN 0 THEN v0 WHEN 1 THEN v1 WHEN 2 THEN v2 WHEN 3 THEN v3 WHEN 4 THEN v4 WHEN 5 THEN v5
         WHEN 6 THEN v6 WHEN 7 THEN v7 WHEN 8 THEN v8 WHEN 9 THEN v9 WHEN 10 THEN v10 WHEN 11 THEN v11
         WHEN 12 THEN v12 WHEN 13 THEN v13 WHEN 14 THEN v14 ELSE v15 END / value_divisor AS REAL) AS value
FROM _packs CROSS JOIN _slots;

-- With these, a summary unpacks nothing. They are NULL in the segments of earlier formats, whose points are rows.
ALTER TABLE _segments ADD COLUMN first_step INTEGER;
ALTER TABLE _segments ADD COLUMN last_step INTEGER;
ALTER TABLE _segments ADD COLUMN step_of_min INTEGER;
ALTER TABLE _segments ADD COLUMN step_of_max INTEGER;
ALTER TABLE _segments ADD COLUMN last_value REAL;

-- The points of each tag that are packed, and those that are rows. The ids of packed ones begin at 2 to the 46th.
CREATE VIEW _tag_packs AS
SELECT tag_id, file_time, file, file_id, orphaned, shown, min_step, max_step, step, wall_time, value,
       first_seq + pack_id * 16 + slot + (1 << 46) - first_id AS seq
FROM _tag_segments CROSS JOIN _packed_points
  ON pack_id >= (first_id - (1 << 46)) / 16 AND pack_id < (first_id - (1 << 46) + count + 15) / 16
 AND slot < first_id - (1 << 46) + count - pack_id * 16;

CREATE VIEW _tag_rows AS
SELECT tag_id, file_time, file, file_id, orphaned, shown, min_step, max_step, step, wall_time, value,
       first_seq + id - first_id AS seq
FROM _tag_segments CROSS JOIN _points ON id >= first_id AND id < first_id + count;

-- The empty first arm of a public view declares the types of its columns, which some clients go by.
-- The empty last arm keeps SQLite from flattening it into a join, as in format 1.
-- `scalars` spells out _tag_packs, since a number that passes through an inner view costs a tenth more.
DROP VIEW scalars;
DROP VIEW all_scalars;
DROP VIEW _scalars;
CREATE VIEW scalars AS
SELECT experiment, run, tag, step, wall_time, value, 0 AS seq FROM _named_tags, _points WHERE 0
UNION ALL
SELECT experiment, run, tag,
       CAST(p.first_step + CASE WHEN steps IS NULL THEN slot * stride
         ELSE CAST(substr(steps, slot * stride + 1, stride) AS INTEGER) END AS INTEGER) AS step,
       CAST((time_base +
         CASE slot WHEN 0 THEN t0 WHEN 1 THEN t1 WHEN 2 THEN t2 WHEN 3 THEN t3 WHEN 4 THEN t4 WHEN 5 THEN t5
         WHEN 6 THEN t6 WHEN 7 THEN t7 WHEN 8 THEN t8 WHEN 9 THEN t9 WHEN 10 THEN t10 WHEN 11 THEN t11
         WHEN 12 THEN t12 WHEN 13 THEN t13 WHEN 14 THEN t14 ELSE t15 END) / time_divisor AS REAL) AS wall_time,
       CAST(
         CASE slot WHEN 0 THEN v0 WHEN 1 THEN v1 WHEN 2 THEN v2 WHEN 3 THEN v3 WHEN 4 THEN v4 WHEN 5 THEN v5
         WHEN 6 THEN v6 WHEN 7 THEN v7 WHEN 8 THEN v8 WHEN 9 THEN v9 WHEN 10 THEN v10 WHEN 11 THEN v11
         WHEN 12 THEN v12 WHEN 13 THEN v13 WHEN 14 THEN v14 ELSE v15 END / value_divisor AS REAL) AS value,
       first_seq + pack_id * 16 + slot + (1 << 46) - first_id AS seq
FROM _named_tags CROSS JOIN _tag_segments USING (tag_id)
CROSS JOIN _packs p ON pack_id >= (first_id - (1 << 46)) / 16 AND pack_id < (first_id - (1 << 46) + count + 15) / 16
CROSS JOIN _slots ON slot < first_id - (1 << 46) + count - pack_id * 16
WHERE shown
UNION ALL
SELECT experiment, run, tag, step, wall_time, value, seq FROM _named_tags CROSS JOIN _tag_rows USING (tag_id) WHERE shown
UNION ALL SELECT NULL, NULL, NULL, NULL, NULL, NULL, NULL WHERE 0;

CREATE VIEW all_scalars AS
SELECT experiment, run, tag, step, wall_time, value, 0 AS seq, name AS file, orphaned
FROM _named_tags, _points, _files, _segments WHERE 0
UNION ALL
SELECT experiment, run, tag, step, wall_time, value, seq, file, orphaned
FROM _named_tags CROSS JOIN _tag_packs USING (tag_id)
UNION ALL
SELECT experiment, run, tag, step, wall_time, value, seq, file, orphaned
FROM _named_tags CROSS JOIN _tag_rows USING (tag_id)
UNION ALL SELECT NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL WHERE 0;

CREATE VIEW _finite_points AS
SELECT * FROM _tag_packs WHERE shown AND abs(value) < 9e999
UNION ALL SELECT * FROM _tag_rows WHERE shown AND abs(value) < 9e999;

-- The lowest and the highest value are finite. Points are scanned only if a segment's extreme is not.
DROP VIEW scalar_summary;
CREATE VIEW scalar_summary AS
SELECT experiment, run, tag, 0 AS count, step AS first_step, step AS last_step, value AS last_value,
       value AS min_value, step AS step_of_min, value AS max_value, step AS step_of_max
FROM _named_tags, _points WHERE 0
UNION ALL
SELECT experiment, run, tag,
       (SELECT sum(count) FROM _tag_segments g WHERE g.tag_id = t.tag_id AND shown),
       CAST(coalesce(earliest.first_step, (SELECT step FROM _points WHERE id = earliest.first_id)) AS INTEGER),
       CAST(coalesce(latest.last_step, (SELECT step FROM _points WHERE id = latest.first_id + latest.count - 1)) AS INTEGER),
       CAST(coalesce(latest.last_value, (SELECT value FROM _points WHERE id = latest.first_id + latest.count - 1)) AS REAL),
       CAST(CASE WHEN abs(lowest.min_value) < 9e999 THEN lowest.min_value ELSE
         (SELECT value FROM _finite_points p WHERE p.tag_id = t.tag_id ORDER BY value, file_time, file, file_id, seq LIMIT 1)
       END AS REAL),
       CAST(CASE WHEN abs(lowest.min_value) < 9e999
         THEN coalesce(lowest.step_of_min, (SELECT step FROM _points WHERE id = lowest.first_id + lowest.min_at)) ELSE
         (SELECT step FROM _finite_points p WHERE p.tag_id = t.tag_id ORDER BY value, file_time, file, file_id, seq LIMIT 1)
       END AS INTEGER),
       CAST(CASE WHEN abs(highest.max_value) < 9e999 THEN highest.max_value ELSE
         (SELECT value FROM _finite_points p WHERE p.tag_id = t.tag_id ORDER BY value DESC, file_time, file, file_id, seq LIMIT 1)
       END AS REAL),
       CAST(CASE WHEN abs(highest.max_value) < 9e999
         THEN coalesce(highest.step_of_max, (SELECT step FROM _points WHERE id = highest.first_id + highest.max_at)) ELSE
         (SELECT step FROM _finite_points p WHERE p.tag_id = t.tag_id ORDER BY value DESC, file_time, file, file_id, seq LIMIT 1)
       END AS INTEGER)
FROM _named_tags t
CROSS JOIN _segments latest ON (latest.loose, latest.series_id, latest.first_seq) = (
  SELECT loose, series_id, first_seq FROM _tag_segments g WHERE g.tag_id = t.tag_id AND shown
  ORDER BY file_time DESC, file DESC, file_id DESC, first_seq DESC LIMIT 1)
LEFT JOIN _segments earliest ON (earliest.loose, earliest.series_id, earliest.first_seq) = (
  SELECT loose, series_id, first_seq FROM _tag_segments g WHERE g.tag_id = t.tag_id AND shown
  ORDER BY file_time, file, file_id, first_seq LIMIT 1)
LEFT JOIN _segments lowest ON (lowest.loose, lowest.series_id, lowest.first_seq) = (
  SELECT loose, series_id, first_seq FROM _tag_segments g WHERE g.tag_id = t.tag_id AND shown AND min_at NOT NULL
  ORDER BY min_value, file_time, file, file_id, first_seq LIMIT 1)
LEFT JOIN _segments highest ON (highest.loose, highest.series_id, highest.first_seq) = (
  SELECT loose, series_id, first_seq FROM _tag_segments g WHERE g.tag_id = t.tag_id AND shown AND max_at NOT NULL
  ORDER BY max_value DESC, file_time, file, file_id, first_seq LIMIT 1);

-- Jobs: see store/jobs/. An earlier job of a directory is a run whose own `directory` does not exist, such as `a@1`.
ALTER TABLE _run_dirs ADD COLUMN home_id INTEGER;  -- of such a run: the run_id of the directory that has its files
ALTER TABLE _run_dirs ADD COLUMN is_split INTEGER NOT NULL DEFAULT 0;  -- each of the directory's files is a run
CREATE INDEX _run_dirs_by_home ON _run_dirs (home_id) WHERE home_id NOT NULL;
ALTER TABLE _series ADD COLUMN standing INTEGER NOT NULL DEFAULT 0;  -- a Standing of store/jobs/verdicts.py

-- Each row of _files that stands for an earlier trial in another file: the points with a wall time in this range.
CREATE TABLE _cuts (file_id INTEGER PRIMARY KEY, whole_id INTEGER NOT NULL, since REAL NOT NULL, until REAL NOT NULL);
CREATE INDEX _cuts_by_whole ON _cuts (whole_id);

-- Where the bytes of each row of _files are.
CREATE VIEW _file_places AS
SELECT f.file_id, f.run_id, w.file_id AS whole_id, d.run_id AS home_id, location, d.directory, w.name, w.head,
       w.replaced, w.consumed, f.barred, s.name AS experiment, checksum
FROM _files f
CROSS JOIN _files w ON w.file_id = coalesce((SELECT whole_id FROM _cuts c WHERE c.file_id = f.file_id), f.file_id)
CROSS JOIN _run_dirs own ON own.run_id = f.run_id
CROSS JOIN _run_dirs d ON d.run_id = coalesce(own.home_id, own.run_id)
CROSS JOIN _sources s ON s.source_id = d.source_id;

ALTER TABLE _run_dirs ADD COLUMN alerts TEXT NOT NULL DEFAULT '[]';  -- JSON: see store/alerts.py

ALTER TABLE _state ADD COLUMN definitions TEXT NOT NULL DEFAULT '{}';  -- a JSON object of expressions, by their names
