"""Jobs. A job is one training with one set of settings, and a run should be one job. docs/restarts.md has the rules.

verdicts.py decides how a directory's files stand to each other, from what evidence.py reads of them. The directory's
own run, its *home*, has the newest job. Each earlier one is an ordinary run that owns its files, so that readers and
edits know nothing of this; only the importer sees the directory's runs together, as a *family*. Where one file holds
several trials, cutting.py first gives each earlier trial a row of _files. sorting.py puts it all together.
"""
