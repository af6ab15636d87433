"""What each annotator has made of the corpus: pinning its model, planning, computing, and reading results back."""
