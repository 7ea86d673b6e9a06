"""Questions that take several queries. Reports return data; pages/ lays it out."""
