"""The only code that writes: facts are merged in, then whatever derives from them is refreshed."""
