"""Which sources a prompt's tokens and dollars belong to. Arithmetic only: nothing here reads anything."""
