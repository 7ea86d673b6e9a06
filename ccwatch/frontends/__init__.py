"""Interfaces other than the command line: the web pages, the MCP server and the status line."""
