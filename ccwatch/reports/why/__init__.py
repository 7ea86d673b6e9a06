"""`ccwatch why`: what made a day or a session expensive."""
