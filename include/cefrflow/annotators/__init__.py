"""A folder for each kind, with its settings, its model and its trainer. No code outside asks which kind it has."""
