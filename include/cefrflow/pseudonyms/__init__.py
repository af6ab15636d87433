"""Finds personal details in a text, and gives them natural stand-ins. It knows nothing of a store."""
