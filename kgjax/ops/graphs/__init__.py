"""Work along a graph's edges: aggregation, attention, cones and paths."""
