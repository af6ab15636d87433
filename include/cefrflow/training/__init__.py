"""Fits graders to labelled texts, and saves them in the formats that the annotators load."""
