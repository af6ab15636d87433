"""A dataset's files, and the places that they go to. Knows nothing of the store."""
