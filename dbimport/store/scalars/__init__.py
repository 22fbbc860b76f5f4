"""The only code that knows how scalars are stored, apart from the schema's own views. A test holds that.

Points are rows of _points. A *segment* is a row of _segments, which says whose some consecutive points are, and where
their extremes lie. layout.py has what the others share.
"""
