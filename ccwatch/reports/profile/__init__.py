"""Where the time and money of a stretch of one session went."""
