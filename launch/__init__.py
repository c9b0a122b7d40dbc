"""The absl launchers: flags in, one library call, a table out."""
