"""Where kgjax runs: devices, hosts, buckets, caches and the terminal."""
