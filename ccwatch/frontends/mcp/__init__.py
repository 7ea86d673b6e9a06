"""An MCP server, through which Claude can ask what it has cost."""
