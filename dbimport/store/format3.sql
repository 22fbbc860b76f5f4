-- The step from format 2 to format 3. Its time must not grow with the number of scalars.

-- _files.head and _files.tail now hold digests: see events/fingerprints.py. By these a file is found wherever it was.
CREATE INDEX _files_by_head ON _files (head);

-- An import looks up the runs that are gone only when their directories turn up.
DROP INDEX _run_dirs_by_source;
CREATE INDEX _run_dirs_by_source ON _run_dirs (source_id, directory);
