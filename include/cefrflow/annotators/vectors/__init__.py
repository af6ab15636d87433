"""Hidden states, and the probe that is trained on them."""
