"""The Cython core. Each module takes a batch of work per call and does it without the GIL."""
