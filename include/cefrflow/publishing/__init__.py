"""From results to a dataset: the gate, the files, the card, and the places that they go to."""
