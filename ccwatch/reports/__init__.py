"""Reports that take several queries. Each folder holds one report's data and its page."""
