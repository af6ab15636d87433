"""What every kind of annotator has in common, and how a kind is found and loaded. The kinds are in `annotators`."""
