"""One Messages API request, taken apart."""
