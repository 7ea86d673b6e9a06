"""Rules that the writer and the readers share: pricing, time and context attribution."""
