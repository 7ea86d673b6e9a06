"""Small helpers with no rules of their own."""
