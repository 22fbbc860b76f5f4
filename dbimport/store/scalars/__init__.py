"""The only code that knows how scalars are stored, apart from the schema's own views. A test holds that.

Each point has an id. A *segment* is a row of _segments, which says whose some points with consecutive ids are, and
where their extremes lie. Points are in one of three places, by their ids:

- From layout.PACKED on, in the packs of packs.py. Every pack belongs to one segment.
- Below 0, as rows of _points. These are *loose*: the tails of live series, which are packed in time.
- In between, as rows of _points that an earlier format wrote. `remove --vacuum` packs them.
"""
