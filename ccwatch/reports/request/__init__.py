"""`ccwatch request`: the cost of each part of one Messages API request."""
