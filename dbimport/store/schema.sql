-- The whole latest format, from which a new database is made. Do not edit it: tests/store/test_listing.py writes it
-- from format1.sql and the steps, whose own files have more comments.

CREATE TABLE Experiments (
  experiment_id INTEGER PRIMARY KEY,
  experiment_name TEXT NOT NULL UNIQUE
);

CREATE TABLE Runs (
  run_id INTEGER PRIMARY KEY,  -- the same as in _run_dirs
  experiment_id INTEGER NOT NULL,
  run_name TEXT NOT NULL,
  started_time REAL,  -- the earliest wall time that begins one of its files
  missing INTEGER NOT NULL DEFAULT 0,  -- its logs are gone
  UNIQUE (experiment_id, run_name)
);

CREATE INDEX _runs_by_name ON Runs (run_name);

CREATE TABLE Tags (
  tag_id INTEGER PRIMARY KEY,
  run_id INTEGER NOT NULL,
  tag_name TEXT NOT NULL,
  display_name TEXT NOT NULL,
  plugin_name TEXT NOT NULL,
  plugin_data BLOB NOT NULL,
  description TEXT NOT NULL,
  data_class INTEGER NOT NULL,  -- as logged
  kind TEXT NOT NULL  -- scalar, text, histogram, blob or tensor: the view that it appears in
);

CREATE INDEX _tags_by_run ON Tags (run_id, tag_name);

CREATE INDEX _tags_by_name ON Tags (tag_name);

CREATE TABLE _state (
  revision INTEGER NOT NULL,  -- counts commits from a random start: tells an importer that someone else has written
  show_orphans INTEGER NOT NULL DEFAULT 0,
  journal TEXT,  -- what --journal chose
  shard TEXT  -- 'I/N' in a shard
, last_import REAL, definitions TEXT NOT NULL DEFAULT '{}');

CREATE TABLE _run_dirs (
  run_id INTEGER PRIMARY KEY,
  source_id INTEGER NOT NULL,
  directory TEXT NOT NULL
, home_id INTEGER, is_split INTEGER NOT NULL DEFAULT 0, alerts TEXT NOT NULL DEFAULT '[]');

CREATE TABLE _paths (
  run_id INTEGER NOT NULL,
  name TEXT NOT NULL,
  size INTEGER NOT NULL,
  stamp TEXT NOT NULL,  -- empty: examine it again
  problem_offset INTEGER,  -- a problem that may yet pass, such as a damaged tail
  problem_kind TEXT,
  problem_message TEXT,
  PRIMARY KEY (run_id, name)
) WITHOUT ROWID;

CREATE TABLE _files (
  file_id INTEGER PRIMARY KEY,
  run_id INTEGER NOT NULL,
  name TEXT NOT NULL,  -- of the path that holds the most of it
  first_wall_time REAL,
  consumed INTEGER NOT NULL,  -- where the last imported record ends
  head_offset INTEGER NOT NULL,
  head BLOB NOT NULL,  -- a sample from the first valid record on
  tail BLOB NOT NULL,  -- a sample that ends at `consumed`
  epoch INTEGER NOT NULL,  -- how many SessionLog.STARTs it has had
  left_out TEXT NOT NULL,  -- the kinds that --skip left out, separated by spaces
  replaced INTEGER NOT NULL,
  barred INTEGER NOT NULL
);

CREATE INDEX _files_by_run ON _files (run_id);

CREATE TABLE _ledger (
  file_id INTEGER NOT NULL,
  start_offset INTEGER NOT NULL,
  end_offset INTEGER NOT NULL,
  digests BLOB NOT NULL
);

CREATE INDEX _ledger_by_file ON _ledger (file_id, start_offset);

CREATE TABLE _file_problems (
  file_id INTEGER NOT NULL,
  byte_offset INTEGER NOT NULL,
  end_offset INTEGER,  -- set for a skipped range, which may heal
  kind TEXT NOT NULL,
  message TEXT NOT NULL
);

CREATE INDEX _file_problems_by_file ON _file_problems (file_id, end_offset);

CREATE TABLE _session_logs (
  file_id INTEGER NOT NULL,
  epoch INTEGER NOT NULL,  -- how many STARTs precede it
  step INTEGER NOT NULL,
  wall_time REAL,
  status INTEGER NOT NULL,
  checkpoint_path TEXT NOT NULL,
  message TEXT NOT NULL
);

CREATE INDEX _session_logs_by_file ON _session_logs (file_id, status);

CREATE TABLE _series (
  series_id INTEGER PRIMARY KEY,
  tag_id INTEGER NOT NULL,
  file_id INTEGER NOT NULL,
  first_step INTEGER NOT NULL,
  first_wall_time REAL,
  max_step INTEGER NOT NULL,
  newest_wall_time REAL NOT NULL,  -- of those that are positive and finite, or 0
  points INTEGER NOT NULL,
  orphans INTEGER NOT NULL,
  loose INTEGER NOT NULL,  -- how many of its last points await packing
  max_parts INTEGER NOT NULL,  -- the most blobs in one point
  cutoff INTEGER  -- other files orphan its points from this step on
, standing INTEGER NOT NULL DEFAULT 0);

CREATE INDEX _series_by_tag ON _series (tag_id);

CREATE INDEX _series_with_orphans ON _series (orphans) WHERE orphans > 0;

CREATE TABLE _points (step INTEGER, wall_time REAL, value REAL, id INTEGER PRIMARY KEY);

CREATE TABLE _segments (
  loose INTEGER NOT NULL,  -- its ids are negative; first in the key, so that live polls rewrite few pages
  series_id INTEGER NOT NULL,
  first_seq INTEGER NOT NULL,
  first_id INTEGER NOT NULL,
  count INTEGER NOT NULL,
  epoch INTEGER NOT NULL,
  orphaned INTEGER NOT NULL,
  min_step INTEGER NOT NULL,
  max_step INTEGER NOT NULL,
  min_value REAL,
  max_value REAL,
  min_at INTEGER,  -- positions within the segment of the first minimum, maximum and NaN
  max_at INTEGER,
  nan_at INTEGER, first_step INTEGER, last_step INTEGER, step_of_min INTEGER, step_of_max INTEGER, last_value REAL,
  PRIMARY KEY (loose, series_id, first_seq)
) WITHOUT ROWID;

CREATE TABLE _items (
  item_id INTEGER PRIMARY KEY,
  series_id INTEGER NOT NULL,
  seq INTEGER NOT NULL,
  epoch INTEGER NOT NULL,
  orphaned INTEGER NOT NULL,
  step INTEGER NOT NULL,
  wall_time REAL,
  dtype TEXT,
  shape TEXT,
  count REAL,
  min REAL,
  max REAL,
  data  -- text, a histogram's JSON, or a tensor's bytes; last, so that the other columns are read without it
);

CREATE INDEX _items_by_series ON _items (series_id, seq, orphaned);

CREATE TABLE _blobs (
  blob_id INTEGER PRIMARY KEY,
  digest INTEGER NOT NULL,  -- size and CRC-32C; it finds candidates, and the bytes decide
  data BLOB NOT NULL
);

CREATE INDEX _blobs_by_digest ON _blobs (digest);

CREATE TABLE _parts (
  item_id INTEGER NOT NULL,
  position INTEGER NOT NULL,  -- an image's width and height are at -2 and -1
  blob_id INTEGER NOT NULL,
  PRIMARY KEY (item_id, position)
) WITHOUT ROWID;

CREATE TABLE _hparams (
  item_id INTEGER NOT NULL,
  name TEXT NOT NULL,
  value,
  type TEXT NOT NULL, setting_name TEXT, setting_value, setting_type TEXT,
  PRIMARY KEY (item_id, name)
) WITHOUT ROWID;

CREATE VIEW _named_tags AS
SELECT experiment_name AS experiment, run_name AS run, tag_name AS tag, plugin_name AS plugin, kind, tag_id, t.run_id
FROM Experiments e
JOIN Runs r ON r.experiment_id = e.experiment_id
JOIN Tags t ON t.run_id = r.run_id;

CREATE VIEW _tag_segments AS
SELECT s.tag_id, f.first_wall_time AS file_time, f.name AS file, f.file_id, g.*,
       NOT g.orphaned OR (SELECT show_orphans FROM _state) AS shown
FROM _series s
CROSS JOIN _files f ON f.file_id = s.file_id
CROSS JOIN _segments g ON g.loose IN (0, 1) AND g.series_id = s.series_id;

CREATE VIEW _tag_items AS
SELECT s.tag_id, f.first_wall_time AS file_time, f.name AS file, f.file_id, f.replaced, i.*,
       NOT i.orphaned OR (SELECT show_orphans FROM _state) AS shown
FROM _series s
CROSS JOIN _files f ON f.file_id = s.file_id
CROSS JOIN _items i ON i.series_id = s.series_id;

CREATE VIEW _others AS
SELECT experiment, run, tag, plugin, kind, i.*
FROM _named_tags t
CROSS JOIN _tag_items i ON i.tag_id = t.tag_id;

CREATE VIEW texts AS
SELECT experiment, run, tag, step, wall_time, data AS text, seq FROM _others WHERE kind = 'text' AND shown;

CREATE VIEW all_texts AS
SELECT experiment, run, tag, step, wall_time, data AS text, seq, file, orphaned FROM _others WHERE kind = 'text';

CREATE VIEW tensors AS
SELECT experiment, run, tag, plugin, step, wall_time, dtype, shape, data, seq
FROM _others WHERE kind = 'tensor' AND shown;

CREATE VIEW all_tensors AS
SELECT experiment, run, tag, plugin, step, wall_time, dtype, shape, data, seq, file, orphaned
FROM _others WHERE kind = 'tensor';

CREATE VIEW blobs AS
SELECT experiment, run, tag, plugin, step, wall_time, position, data, seq
FROM all_blobs WHERE NOT orphaned OR (SELECT show_orphans FROM _state);

CREATE VIEW _newest_hparams AS
SELECT experiment, run, tag, tag_id, (
  SELECT item_id FROM _tag_items i WHERE i.tag_id = t.tag_id
  ORDER BY replaced, wall_time DESC, file_time DESC, file DESC, seq DESC LIMIT 1) AS item_id
FROM _named_tags t
WHERE tag IN ('_hparams_/experiment', '_hparams_/session_start_info', '_hparams_/session_end_info')
  AND plugin = 'hparams';

CREATE VIEW hparams AS
SELECT experiment, run, name, value, type
FROM _newest_hparams n
CROSS JOIN _hparams h ON h.item_id = n.item_id
WHERE tag = '_hparams_/session_start_info';

CREATE TABLE _settings_files (
  run_id INTEGER NOT NULL,
  slot TEXT NOT NULL,  -- its path from the run's directory
  path TEXT NOT NULL,  -- its path from the log directory
  stamp TEXT NOT NULL,  -- empty: examine it again
  problem TEXT,
  PRIMARY KEY (run_id, slot)
) WITHOUT ROWID;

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

CREATE TABLE _pruned_series (series_id INTEGER PRIMARY KEY, pruned INTEGER NOT NULL, places BLOB NOT NULL);

CREATE TABLE _labels (run_id INTEGER NOT NULL, label TEXT NOT NULL, PRIMARY KEY (run_id, label)) WITHOUT ROWID;

CREATE TABLE _notes (run_id INTEGER PRIMARY KEY, note TEXT NOT NULL);

CREATE TABLE _histogram_sums (item_id INTEGER PRIMARY KEY, sum REAL, sum_squares REAL);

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

CREATE TABLE _links (
  item_id INTEGER NOT NULL,
  position INTEGER NOT NULL,
  byte_offset INTEGER NOT NULL,
  digest INTEGER NOT NULL,  -- size and CRC-32C, as in _blobs
  PRIMARY KEY (item_id, position)
) WITHOUT ROWID;

CREATE VIEW _whole_parts AS
SELECT item_id, position, (SELECT data FROM _whole_blobs b WHERE b.blob_id = p.blob_id) AS data FROM _parts p;

CREATE VIEW all_blobs AS
SELECT experiment, run, tag, plugin, step, wall_time, position, p.data, seq, file, orphaned
FROM _others i
CROSS JOIN _whole_parts p ON p.item_id = i.item_id AND position >= 0
WHERE kind = 'blob';

CREATE VIEW all_histograms AS
SELECT experiment, run, tag, step, wall_time, count, min, max,
       CASE WHEN substr(data, 2, 1) IN ('[', ']') THEN data ELSE
         '[' || substr(data, 1, instr(data, ',')) || rtrim((
           SELECT group_concat(substr(value, 2) || ',' || substr(value, 1, instr(value, ',')), '')
           FROM json_each(o.data) WHERE key > 0), ',[0123456789.e+-nul') || ']' END AS buckets,
       seq, file, orphaned
FROM _others o WHERE kind = 'histogram';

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

CREATE VIEW _run_places AS
SELECT run_id, experiment_id, missing, directory, rtrim(folder, '/') AS folder,
       substr(directory, length(folder) + 1) AS basename
FROM (SELECT run_id, experiment_id, missing, directory, rtrim(directory, replace(directory, '/', '')) AS folder
      FROM Runs JOIN _run_dirs USING (run_id));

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

CREATE TABLE _pieces (
  run_id INTEGER PRIMARY KEY,
  joined_id INTEGER NOT NULL,  -- the run_id of the joined run
  prefix TEXT NOT NULL,  -- of its tags there; empty, or ends in a slash
  name TEXT NOT NULL,  -- this and the next are as they would be in Runs
  missing INTEGER NOT NULL,
  by_rule INTEGER NOT NULL
);

CREATE INDEX _pieces_by_joined_run ON _pieces (joined_id);

CREATE TABLE _copies (file_id INTEGER PRIMARY KEY);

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

CREATE VIEW _named_dirs AS
SELECT experiment_name AS experiment, run_name AS run, coalesce(p.run_id, r.run_id) AS run_id
FROM Experiments JOIN Runs r USING (experiment_id) LEFT JOIN _pieces p ON p.joined_id = r.run_id;

CREATE VIEW _named_files AS
SELECT experiment, run, f.name AS file, file_id
FROM _named_dirs CROSS JOIN _files f USING (run_id) WHERE file_id NOT IN (SELECT file_id FROM _copies);

CREATE VIEW session_logs AS
SELECT experiment, run, step, wall_time,
       CASE status WHEN 1 THEN 'START' WHEN 2 THEN 'STOP' WHEN 3 THEN 'CHECKPOINT' ELSE 'UNSPECIFIED' END AS status,
       checkpoint_path, message, file
FROM _named_files CROSS JOIN _session_logs USING (file_id);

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

CREATE INDEX _files_by_head ON _files (head);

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

CREATE TABLE _source_problems (
  source_id INTEGER NOT NULL,
  directory TEXT NOT NULL,
  kind TEXT NOT NULL,
  message TEXT NOT NULL,
  PRIMARY KEY (source_id, directory, kind, message) ON CONFLICT IGNORE
) WITHOUT ROWID;

CREATE INDEX _run_dirs_by_source ON _run_dirs (source_id, directory);

CREATE TABLE _layers (
  layer_id INTEGER PRIMARY KEY,
  digest BLOB NOT NULL UNIQUE,  -- of the next two
  plain TEXT NOT NULL,  -- a JSON object of the numbers, flags, strings and nulls
  special TEXT NOT NULL  -- a JSON object of the rest, each as text: a list's JSON, or NaN
);

CREATE TABLE _run_layers (
  run_id INTEGER NOT NULL,
  family INTEGER NOT NULL,  -- the lowest rank of its kind of origin; a run's layers of one family are replaced together
  slot TEXT NOT NULL,
  rank INTEGER NOT NULL,  -- the lowest wins
  origin TEXT NOT NULL,
  layer_id INTEGER NOT NULL,
  PRIMARY KEY (run_id, family, slot, rank, origin)
) WITHOUT ROWID;

CREATE INDEX _run_layers_by_layer ON _run_layers (layer_id);

CREATE TRIGGER _delete_unused_layer AFTER DELETE ON _run_layers
WHEN NOT EXISTS (SELECT 1 FROM _run_layers WHERE layer_id = old.layer_id)
BEGIN DELETE FROM _layers WHERE layer_id = old.layer_id; END;

CREATE VIEW _hparams_as_settings AS
SELECT item_id, coalesce(setting_name, name) AS name, iif(setting_type IS NULL, value, setting_value) AS value,
       coalesce(setting_type, type) AS type
FROM _hparams;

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

CREATE VIEW settings AS
SELECT experiment, run, name, value, type, origin FROM (
  SELECT experiment_name AS experiment, run_name AS run, name, value, type, origin,
         row_number() OVER (PARTITION BY experiment_name, run_name, name ORDER BY rank) AS place
  FROM Experiments JOIN Runs USING (experiment_id) JOIN _setting_candidates USING (run_id))
WHERE place = 1;

CREATE TABLE _packs (
  first_step INTEGER, stride INTEGER, steps TEXT,
  value_divisor REAL, v0, v1, v2, v3, v4, v5, v6, v7, v8, v9, v10, v11, v12, v13, v14, v15,
  time_base INTEGER, time_divisor REAL, t0, t1, t2, t3, t4, t5, t6, t7, t8, t9, t10, t11, t12, t13, t14, t15,
  pack_id INTEGER PRIMARY KEY
);

CREATE TABLE _slots (slot INTEGER PRIMARY KEY);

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

CREATE INDEX _run_dirs_by_home ON _run_dirs (home_id) WHERE home_id NOT NULL;

CREATE TABLE _cuts (file_id INTEGER PRIMARY KEY, whole_id INTEGER NOT NULL, since REAL NOT NULL, until REAL NOT NULL);

CREATE INDEX _cuts_by_whole ON _cuts (whole_id);

CREATE VIEW _file_places AS
SELECT f.file_id, f.run_id, w.file_id AS whole_id, d.run_id AS home_id, location, d.directory, w.name, w.head,
       w.replaced, w.consumed, f.barred, s.name AS experiment, checksum
FROM _files f
CROSS JOIN _files w ON w.file_id = coalesce((SELECT whole_id FROM _cuts c WHERE c.file_id = f.file_id), f.file_id)
CROSS JOIN _run_dirs own ON own.run_id = f.run_id
CROSS JOIN _run_dirs d ON d.run_id = coalesce(own.home_id, own.run_id)
CROSS JOIN _sources s ON s.source_id = d.source_id;

INSERT INTO _state (revision) VALUES (random());
INSERT INTO _points (id) VALUES (0);
INSERT INTO _slots VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9), (10), (11), (12), (13), (14), (15);
