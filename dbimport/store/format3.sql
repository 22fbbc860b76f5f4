-- The step from format 2 to format 3. Its time must not grow with the number of scalars.

-- _files.head and _files.tail now hold digests: see events/fingerprints.py. By these a file is found wherever it was.
CREATE INDEX _files_by_head ON _files (head);

CREATE INDEX _sources_by_name ON _sources (name);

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

-- The lowest and the highest value are finite. Points are scanned only if a segment's extreme is not.
DROP VIEW scalar_summary;
CREATE VIEW scalar_summary AS
SELECT experiment, run, tag,
       (SELECT sum(count) FROM _tag_segments g WHERE g.tag_id = t.tag_id AND shown) AS count,
       earliest.step AS first_step, latest.step AS last_step, latest.value AS last_value,
       lowest.value AS min_value, lowest.step AS step_of_min, highest.value AS max_value, highest.step AS step_of_max
FROM _named_tags t
CROSS JOIN _points latest ON latest.id = (
  SELECT first_id + count - 1 FROM _tag_segments g WHERE g.tag_id = t.tag_id AND shown
  ORDER BY file_time DESC, file DESC, file_id DESC, first_seq DESC LIMIT 1)
LEFT JOIN _points earliest ON earliest.id = (
  SELECT first_id FROM _tag_segments g WHERE g.tag_id = t.tag_id AND shown
  ORDER BY file_time, file, file_id, first_seq LIMIT 1)
LEFT JOIN _points lowest ON lowest.id = coalesce((
  SELECT iif(abs(min_value) < 9e999, first_id + min_at, NULL) FROM _tag_segments g
  WHERE g.tag_id = t.tag_id AND shown AND min_at IS NOT NULL
  ORDER BY min_value, file_time, file, file_id, first_seq LIMIT 1), (
  SELECT id FROM _tag_segments g CROSS JOIN _points ON id >= first_id AND id < first_id + count
  WHERE g.tag_id = t.tag_id AND shown AND abs(value) < 9e999
  ORDER BY value, file_time, file, file_id, first_seq, id LIMIT 1))
LEFT JOIN _points highest ON highest.id = coalesce((
  SELECT iif(abs(max_value) < 9e999, first_id + max_at, NULL) FROM _tag_segments g
  WHERE g.tag_id = t.tag_id AND shown AND max_at IS NOT NULL
  ORDER BY max_value DESC, file_time, file, file_id, first_seq LIMIT 1), (
  SELECT id FROM _tag_segments g CROSS JOIN _points ON id >= first_id AND id < first_id + count
  WHERE g.tag_id = t.tag_id AND shown AND abs(value) < 9e999
  ORDER BY value DESC, file_time, file, file_id, first_seq, id LIMIT 1));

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

ALTER TABLE _state ADD COLUMN definitions TEXT NOT NULL DEFAULT '{}';  -- a JSON object of expressions, by their names
