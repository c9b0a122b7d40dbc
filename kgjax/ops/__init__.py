"""Parameter-free array work: distances, row updates and the index of known answers."""
