"""`ccwatch browse`: the reports as a web app, with Datasette for tables and SQL."""
