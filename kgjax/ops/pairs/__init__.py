"""Work between two graphs: shared features, names and Sinkhorn scaling."""
