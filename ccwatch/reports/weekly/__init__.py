"""`ccwatch report`: one period against the one before."""
