"""What the host and the harness exchange: a request, and the evidence."""
