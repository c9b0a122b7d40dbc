"""Every format that kgjax writes: the work folder, checkpoints and the model folder."""
