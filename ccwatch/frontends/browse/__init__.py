"""The live database in Datasette."""
