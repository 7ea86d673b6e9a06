"""`ccwatch top`: what is running now."""
