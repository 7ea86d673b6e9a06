"""`ccwatch profile`: where the time and money of part of a session went."""
