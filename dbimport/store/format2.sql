-- The step from format 1 to format 2. Its time must not grow with the number of points.

ALTER TABLE _sources ADD COLUMN settings TEXT NOT NULL DEFAULT '[]';  -- JSON: further globs of settings files

ALTER TABLE _sources ADD COLUMN link TEXT NOT NULL DEFAULT '[]';  -- JSON: the kinds of blobs that are not copied

ALTER TABLE _state ADD COLUMN last_import REAL;  -- when the last import that caught up with its logs began

CREATE INDEX _source_problems_by_source ON _source_problems (source_id);

-- The settings that one origin gives one run. Those of the hparams plugin are in _hparams.
CREATE TABLE _settings (
  run_id INTEGER NOT NULL,
  family INTEGER NOT NULL,  -- the lowest rank of its kind of origin; a run's layers of one family are replaced together
  slot TEXT NOT NULL,
  rank INTEGER NOT NULL,  -- the lowest wins
  origin TEXT NOT NULL,
  plain TEXT NOT NULL,  -- a JSON object of the numbers, flags, strings and nulls
  special TEXT NOT NULL  -- a JSON object of the rest, each as text: a list's JSON, or NaN
);
CREATE INDEX _settings_by_run ON _settings (run_id, family);

-- Each run's settings files as last examined. One whose stamp is unchanged is not opened.
CREATE TABLE _settings_files (
  run_id INTEGER NOT NULL,
  slot TEXT NOT NULL,  -- its path from the run's directory
  path TEXT NOT NULL,  -- its path from the log directory
  stamp TEXT NOT NULL,  -- empty: examine it again
  problem TEXT,
  PRIMARY KEY (run_id, slot)
) WITHOUT ROWID;

-- The points that `prune` took from one tag of one file. store/pruning/marks.py packs them.
CREATE TABLE _pruned (
  run_id INTEGER NOT NULL,
  file_id INTEGER NOT NULL,
  tag_name TEXT NOT NULL,
  plugin_name TEXT NOT NULL,
  kind TEXT NOT NULL,
  end_offset INTEGER NOT NULL,  -- they all lie before this
  marks BLOB NOT NULL,
  UNIQUE (run_id, file_id, tag_name, plugin_name, kind)
);

-- Where a series had those points. Its steps and times in _series still count them, and its `points` do not.
CREATE TABLE _pruned_series (series_id INTEGER PRIMARY KEY, pruned INTEGER NOT NULL, places BLOB NOT NULL);

CREATE TABLE _labels (run_id INTEGER NOT NULL, label TEXT NOT NULL, PRIMARY KEY (run_id, label)) WITHOUT ROWID;
CREATE TABLE _notes (run_id INTEGER PRIMARY KEY, note TEXT NOT NULL);

-- These two are not columns of _items, where they would follow `data`, and be reached only by reading through it.
CREATE TABLE _histogram_sums (item_id INTEGER PRIMARY KEY, sum REAL, sum_squares REAL);  -- of legacy histograms

-- What was logged beside the bytes of an audio clip.
CREATE TABLE _clips (
  item_id INTEGER NOT NULL,
  position INTEGER NOT NULL,  -- as in _parts
  label TEXT,  -- only a tensor has this, and only the legacy form the rest
  sample_rate REAL,
  num_channels INTEGER,
  length_frames INTEGER,
  content_type TEXT,
  PRIMARY KEY (item_id, position)
) WITHOUT ROWID;

-- The rest of a blob whose row in _blobs has only its head, in order. store/blobs.py says why.
CREATE TABLE _blob_tails (
  number INTEGER PRIMARY KEY,  -- 32 times the blob's id, plus the piece's place
  data BLOB NOT NULL
);

CREATE VIEW _whole_blobs AS
SELECT blob_id, digest, CASE WHEN length(data) = digest >> 32 THEN data ELSE (
  WITH RECURSIVE so_far (next, data) AS (
    SELECT 32 * b.blob_id, b.data
    UNION ALL SELECT next + 1, CAST(s.data || t.data AS BLOB) FROM so_far s CROSS JOIN _blob_tails t ON number = next)
  SELECT data FROM so_far WHERE length(data) = b.digest >> 32) END AS data
FROM _blobs b;

-- Blobs that stay in the event file of their point's series. Each has a row in _parts too, whose blob_id is 0.
CREATE TABLE _links (
  item_id INTEGER NOT NULL,
  position INTEGER NOT NULL,
  byte_offset INTEGER NOT NULL,
  digest INTEGER NOT NULL,  -- size and CRC-32C, as in _blobs
  PRIMARY KEY (item_id, position)
) WITHOUT ROWID;

-- A linked blob has no data. With a LEFT JOIN instead, some versions of SQLite would read all blobs for any query.
CREATE VIEW _whole_parts AS
SELECT item_id, position, (SELECT data FROM _whole_blobs b WHERE b.blob_id = p.blob_id) AS data FROM _parts p;

DROP VIEW all_blobs;
CREATE VIEW all_blobs AS
SELECT experiment, run, tag, plugin, step, wall_time, position, p.data, seq, file, orphaned
FROM _others i
CROSS JOIN _whole_parts p ON p.item_id = i.item_id AND position >= 0
WHERE kind = 'blob';

-- It writes out the short form of events/histograms.py: each [right,count] becomes right,count],[right, as text, so
-- that every number keeps its digits.
DROP VIEW all_histograms;
CREATE VIEW all_histograms AS
SELECT experiment, run, tag, step, wall_time, count, min, max,
       CASE WHEN substr(data, 2, 1) IN ('[', ']') THEN data ELSE
         '[' || substr(data, 1, instr(data, ',')) || rtrim((
           SELECT group_concat(substr(value, 2) || ',' || substr(value, 1, instr(value, ',')), '')
           FROM json_each(o.data) WHERE key > 0), ',[0123456789.e+-nul') || ']' END AS buckets,
       seq, file, orphaned
FROM _others o WHERE kind = 'histogram';

DROP VIEW histograms;
CREATE VIEW histograms AS
SELECT experiment, run, tag, step, wall_time, count, min, max, buckets, seq
FROM all_histograms WHERE NOT orphaned OR (SELECT show_orphans FROM _state);

CREATE VIEW histogram_sums AS
SELECT experiment, run, tag, step, wall_time, count, sum, sum_squares, seq
FROM _others LEFT JOIN _histogram_sums USING (item_id) WHERE kind = 'histogram' AND shown;

CREATE VIEW audio AS
SELECT experiment, run, tag, step, wall_time, p.position,
       label, sample_rate, num_channels, length_frames, content_type, p.data, seq
FROM _others i
CROSS JOIN _whole_parts p ON p.item_id = i.item_id
LEFT JOIN _clips c ON c.item_id = p.item_id AND c.position = p.position
WHERE kind = 'blob' AND plugin = 'audio' AND shown;

CREATE VIEW labels AS
SELECT experiment_name AS experiment, run_name AS run, label
FROM Experiments JOIN Runs USING (experiment_id) JOIN _labels USING (run_id);

CREATE VIEW notes AS
SELECT experiment_name AS experiment, run_name AS run, note
FROM Experiments JOIN Runs USING (experiment_id) JOIN _notes USING (run_id);

-- The views from here to `settings` give any SQLite client the rule of runs/settings.py. A test holds them to it.
CREATE VIEW _run_places AS
SELECT run_id, experiment_id, missing, directory, rtrim(folder, '/') AS folder,
       substr(directory, length(folder) + 1) AS basename
FROM (SELECT run_id, experiment_id, missing, directory, rtrim(directory, replace(directory, '/', '')) AS folder
      FROM Runs JOIN _run_dirs USING (run_id));

-- Each point of the hparams plugin whose values a run has: its own, or one that a sub-run or its parent lends.
CREATE VIEW _hparams_of_runs AS
WITH logged AS (
  SELECT p.run_id, experiment_id, missing, directory, folder, basename, item_id
  FROM _newest_hparams n CROSS JOIN Tags t USING (tag_id) CROSS JOIN _run_places p ON p.run_id = t.run_id
  WHERE tag = '_hparams_/session_start_info' AND EXISTS (SELECT 1 FROM _hparams h WHERE h.item_id = n.item_id)
), places AS (
  SELECT run_id, experiment_id, missing, directory, folder FROM _run_places
), children AS (
  SELECT parent.run_id AS parent_id, child.run_id, child.item_id, child.basename,
         count(*) OVER (PARTITION BY parent.run_id) AS siblings,
         row_number() OVER (PARTITION BY parent.run_id ORDER BY child.directory DESC) AS age
  FROM logged child JOIN places parent
    ON parent.experiment_id = child.experiment_id AND parent.directory = coalesce(nullif(child.folder, ''), '.')
  WHERE parent.run_id != child.run_id AND (parent.missing OR NOT child.missing)
), own AS (
  SELECT run_id, item_id, 0 AS distance FROM logged
  UNION ALL
  SELECT parent_id, item_id, age FROM children c
  WHERE (instr(basename, '.') IN (10, 11) AND basename GLOB '*.?*' AND basename NOT GLOB '*[^0-9.]*'
         AND basename NOT GLOB '*.*.*')
     OR (siblings = 1 AND NOT EXISTS (SELECT 1 FROM Tags t CROSS JOIN _series USING (tag_id)
                                      LEFT JOIN _pruned_series USING (series_id)
                                      WHERE t.run_id = c.run_id AND kind = 'scalar'
                                        AND points + coalesce(pruned, 0) > 1))
)
SELECT run_id, item_id, distance FROM own
UNION ALL
SELECT part.run_id, item_id, distance
FROM places part
JOIN places parent ON parent.experiment_id = part.experiment_id AND parent.directory = part.folder
JOIN own ON own.run_id = parent.run_id
WHERE part.run_id NOT IN (SELECT run_id FROM own);

-- Every value that any origin gives a run.
CREATE VIEW _setting_candidates AS
SELECT run_id, key AS name, value,
       CASE WHEN type IN ('integer', 'real') THEN 'number' WHEN type IN ('true', 'false') THEN 'bool'
            WHEN type = 'text' THEN 'string' ELSE 'null' END AS type,
       origin, rank
FROM _settings CROSS JOIN json_each(plain)
UNION ALL
SELECT run_id, key, nullif(value, 'NaN'), CASE value WHEN 'NaN' THEN 'number' ELSE 'json' END, origin, rank
FROM _settings CROSS JOIN json_each(special)
UNION ALL
SELECT run_id, name,
       CASE WHEN type IN ('number', 'bool') AND abs(value) <= 9007199254740992 AND value = CAST(value AS INTEGER)
            THEN CAST(value AS INTEGER) ELSE value END,
       type, 'hparams', 1001 - 1.0 / (1 + distance)
FROM _hparams_of_runs CROSS JOIN _hparams USING (item_id);

-- Beside min(), SQLite takes the other columns from the row that has the minimum.
CREATE VIEW settings AS
SELECT experiment, run, name, value, type, origin FROM (
  SELECT experiment_name AS experiment, run_name AS run, name, value, type, origin, min(rank)
  FROM Experiments JOIN Runs USING (experiment_id) JOIN _setting_candidates USING (run_id)
  GROUP BY experiment_name, run_name, name);

-- The directories of joined runs. A joined run has a row in _run_dirs but no files; a piece has no row in Runs.
CREATE TABLE _pieces (
  run_id INTEGER PRIMARY KEY,
  joined_id INTEGER NOT NULL,  -- the run_id of the joined run
  prefix TEXT NOT NULL,  -- of its tags there; empty, or ends in a slash
  name TEXT NOT NULL,  -- this and the next are as they would be in Runs
  missing INTEGER NOT NULL,
  by_rule INTEGER NOT NULL
);
CREATE INDEX _pieces_by_joined_run ON _pieces (joined_id);

-- The files of pieces that another piece has too. Nothing of them is shown.
CREATE TABLE _copies (file_id INTEGER PRIMARY KEY);

-- What `join` remembers for the experiment of a source.
CREATE TABLE _join_rules (
  source_id INTEGER NOT NULL,
  position INTEGER NOT NULL,
  regex TEXT,  -- NULL: fold sub-runs
  globs TEXT NOT NULL,  -- JSON
  exceptions TEXT NOT NULL  -- JSON
);

CREATE VIEW pieces AS
SELECT experiment_name AS experiment, run_name AS run, p.name AS piece, prefix, p.missing
FROM Experiments JOIN Runs r USING (experiment_id) JOIN _pieces p ON p.joined_id = r.run_id;

-- Each directory, under the names of the run that shows it.
CREATE VIEW _named_dirs AS
SELECT experiment_name AS experiment, run_name AS run, coalesce(p.run_id, r.run_id) AS run_id
FROM Experiments JOIN Runs r USING (experiment_id) LEFT JOIN _pieces p ON p.joined_id = r.run_id;

CREATE VIEW _named_files AS
SELECT experiment, run, f.name AS file, file_id
FROM _named_dirs CROSS JOIN _files f USING (run_id) WHERE file_id NOT IN (SELECT file_id FROM _copies);

DROP VIEW session_logs;
CREATE VIEW session_logs AS
SELECT experiment, run, step, wall_time,
       CASE status WHEN 1 THEN 'START' WHEN 2 THEN 'STOP' WHEN 3 THEN 'CHECKPOINT' ELSE 'UNSPECIFIED' END AS status,
       checkpoint_path, message, file
FROM _named_files CROSS JOIN _session_logs USING (file_id);

DROP VIEW problems;
CREATE VIEW problems AS
SELECT experiment, run, file, byte_offset, kind, message FROM _named_files CROSS JOIN _file_problems USING (file_id)
UNION ALL
SELECT experiment, run, name, problem_offset, problem_kind, problem_message
FROM _named_dirs CROSS JOIN _paths USING (run_id) WHERE problem_kind IS NOT NULL
UNION ALL
SELECT name, directory, NULL, NULL, kind, message FROM _sources JOIN _source_problems USING (source_id)
UNION ALL
SELECT DISTINCT experiment, run, path, NULL, 'bad-settings', problem
FROM _named_dirs CROSS JOIN _settings_files USING (run_id) WHERE problem IS NOT NULL;
