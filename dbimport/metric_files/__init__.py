"""Tables of metrics, such as Lightning's metrics.csv, as rows of points. formats.py lists them."""
