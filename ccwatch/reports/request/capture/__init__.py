"""A loopback proxy that saves Messages API requests, for clients whose transcripts lack them."""
