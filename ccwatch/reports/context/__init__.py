"""What fills the context window, and what each source costs."""
