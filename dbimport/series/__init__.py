"""From a selection to curves, and from curves to numbers. Data goes one way: reading, then reductions or groups."""
