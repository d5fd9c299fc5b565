"""From photos to fitted faces."""
