"""One inference engine for every neural annotator: token ids in, pooled float32 states out."""
