"""More than one machine: backups, merging, syncing, exporting, and forgetting across all of them."""
