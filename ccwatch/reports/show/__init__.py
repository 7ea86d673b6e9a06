"""`ccwatch show`: the details of anything that ccwatch prints."""
