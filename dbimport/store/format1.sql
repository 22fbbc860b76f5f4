-- Format version 1. Experiments, Runs, Tags and the views are public; every name with a leading underscore is private.
-- SQLite has no NaN, so a NULL value or wall time means NaN.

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

-- One row.
CREATE TABLE _state (
  revision INTEGER NOT NULL,  -- counts commits from a random start: tells an importer that someone else has written
  show_orphans INTEGER NOT NULL DEFAULT 0,
  journal TEXT,  -- what --journal chose
  shard TEXT  -- 'I/N' in a shard
);
INSERT INTO _state (revision) VALUES (random());

-- Log directories, and the options remembered for each.
CREATE TABLE _sources (
  source_id INTEGER PRIMARY KEY,
  location TEXT NOT NULL,  -- a real path, or a URL without secrets
  name TEXT NOT NULL,  -- of its experiment, which has a row only while it has runs
  checksum INTEGER NOT NULL,
  exclude TEXT NOT NULL,  -- JSON
  skip TEXT NOT NULL,  -- JSON
  UNIQUE (location, name)  -- merged databases may have had their logs at one path, on different machines
);

-- Where each run's logs are. A removed run keeps its row here, and its barred files.
CREATE TABLE _run_dirs (
  run_id INTEGER PRIMARY KEY,
  source_id INTEGER NOT NULL,
  directory TEXT NOT NULL
);
CREATE INDEX _run_dirs_by_source ON _run_dirs (source_id);

-- Directory entries as last examined. An entry whose stamp is unchanged is not opened.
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

-- Event files, known by content. Several paths may hold one.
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

-- Two bytes of each record's checksum. They decide whether a shorter file is a prefix of one that is gone.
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

CREATE TABLE _source_problems (
  source_id INTEGER NOT NULL,
  directory TEXT NOT NULL,
  kind TEXT NOT NULL,
  message TEXT NOT NULL
);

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

-- One tag in one file, with all that the restart rule needs to know of it.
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
);
CREATE INDEX _series_by_tag ON _series (tag_id);
CREATE INDEX _series_with_orphans ON _series (orphans) WHERE orphans > 0;

-- Scalars. Positive ids are only ever appended. Small polls write negative ids, and are packed from there.
-- The id is explicit, because VACUUM renumbers implicit ones. It is last, so that an INSERT of the other columns need
-- not rearrange them, which saves a sixth of its time.
CREATE TABLE _points (step INTEGER, wall_time REAL, value REAL, id INTEGER PRIMARY KEY);
INSERT INTO _points (id) VALUES (0);  -- in no segment; keeps automatic ids positive

-- Consecutive points of a series with consecutive ids. None spans a START or a multiple of 1,024 in seq.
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
  nan_at INTEGER,
  PRIMARY KEY (loose, series_id, first_seq)
) WITHOUT ROWID;

-- Every other point.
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
  type TEXT NOT NULL,
  PRIMARY KEY (item_id, name)
) WITHOUT ROWID;

-- In the views, CROSS JOIN fixes the order of the loops: names first, points last.

CREATE VIEW _named_tags AS
SELECT experiment_name AS experiment, run_name AS run, tag_name AS tag, plugin_name AS plugin, kind, tag_id, t.run_id
FROM Experiments e
JOIN Runs r ON r.experiment_id = e.experiment_id
JOIN Tags t ON t.run_id = r.run_id;

-- Written order is file_time, file, file_id, then seq.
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

CREATE VIEW _scalars AS
SELECT experiment, run, tag, step, wall_time, value, first_seq + (id - first_id) AS seq, file, orphaned, shown
FROM _named_tags t
CROSS JOIN _tag_segments g ON g.tag_id = t.tag_id
CROSS JOIN _points p ON p.id >= first_id AND p.id < first_id + count;

CREATE VIEW _others AS
SELECT experiment, run, tag, plugin, kind, i.*
FROM _named_tags t
CROSS JOIN _tag_items i ON i.tag_id = t.tag_id;

-- The empty second arm keeps SQLite from flattening these views into a join. It then builds an index for a join of
-- two tags on step, which would otherwise take quadratic time.
CREATE VIEW scalars AS
SELECT experiment, run, tag, step, wall_time, value, seq FROM _scalars WHERE shown
UNION ALL SELECT NULL, NULL, NULL, NULL, NULL, NULL, NULL WHERE 0;

CREATE VIEW all_scalars AS
SELECT experiment, run, tag, step, wall_time, value, seq, file, orphaned FROM _scalars
UNION ALL SELECT NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL WHERE 0;

CREATE VIEW texts AS
SELECT experiment, run, tag, step, wall_time, data AS text, seq FROM _others WHERE kind = 'text' AND shown;

CREATE VIEW all_texts AS
SELECT experiment, run, tag, step, wall_time, data AS text, seq, file, orphaned FROM _others WHERE kind = 'text';

CREATE VIEW histograms AS
SELECT experiment, run, tag, step, wall_time, count, min, max, data AS buckets, seq
FROM _others WHERE kind = 'histogram' AND shown;

CREATE VIEW all_histograms AS
SELECT experiment, run, tag, step, wall_time, count, min, max, data AS buckets, seq, file, orphaned
FROM _others WHERE kind = 'histogram';

CREATE VIEW tensors AS
SELECT experiment, run, tag, plugin, step, wall_time, dtype, shape, data, seq
FROM _others WHERE kind = 'tensor' AND shown;

CREATE VIEW all_tensors AS
SELECT experiment, run, tag, plugin, step, wall_time, dtype, shape, data, seq, file, orphaned
FROM _others WHERE kind = 'tensor';

CREATE VIEW all_blobs AS
SELECT experiment, run, tag, plugin, step, wall_time, position, b.data, seq, file, orphaned
FROM _others i
CROSS JOIN _parts p ON p.item_id = i.item_id AND position >= 0
CROSS JOIN _blobs b ON b.blob_id = p.blob_id
WHERE kind = 'blob';

CREATE VIEW blobs AS
SELECT experiment, run, tag, plugin, step, wall_time, position, data, seq
FROM all_blobs WHERE NOT orphaned OR (SELECT show_orphans FROM _state);

-- Segments know where their extremes are, so this looks up four points a tag and scans none.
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
LEFT JOIN _points lowest ON lowest.id = (
  SELECT first_id + min_at FROM _tag_segments g WHERE g.tag_id = t.tag_id AND shown AND min_at IS NOT NULL
  ORDER BY min_value, file_time, file, file_id, first_seq LIMIT 1)
LEFT JOIN _points highest ON highest.id = (
  SELECT first_id + max_at FROM _tag_segments g WHERE g.tag_id = t.tag_id AND shown AND max_at IS NOT NULL
  ORDER BY max_value DESC, file_time, file, file_id, first_seq LIMIT 1);

-- Of each of the hparams plugin's tags, the newest point.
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

CREATE VIEW session_logs AS
SELECT experiment_name AS experiment, run_name AS run, step, wall_time,
       CASE status WHEN 1 THEN 'START' WHEN 2 THEN 'STOP' WHEN 3 THEN 'CHECKPOINT' ELSE 'UNSPECIFIED' END AS status,
       checkpoint_path, message, f.name AS file
FROM Experiments JOIN Runs USING (experiment_id) JOIN _files f USING (run_id) JOIN _session_logs USING (file_id);

CREATE VIEW problems AS
SELECT experiment_name AS experiment, run_name AS run, f.name AS file, byte_offset, kind, message
FROM Experiments JOIN Runs USING (experiment_id) JOIN _files f USING (run_id) JOIN _file_problems USING (file_id)
UNION ALL
SELECT experiment_name, run_name, name, problem_offset, problem_kind, problem_message
FROM Experiments JOIN Runs USING (experiment_id) JOIN _paths USING (run_id) WHERE problem_kind IS NOT NULL
UNION ALL
SELECT name, directory, NULL, NULL, kind, message FROM _sources JOIN _source_problems USING (source_id);
