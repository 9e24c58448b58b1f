"""What `check`, `generate` and `bench` are made of."""
