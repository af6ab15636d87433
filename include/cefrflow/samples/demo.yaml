# Written by `cefrflow demo`. Its models are small stand-ins, so its grades show the mechanics only.
store: data
pipelines:
  gemma_vectors:
    sources: [{path: inbox/english, name: model-written samples}]
    annotator: {kind: vectors, model: HuggingFaceTB/SmolLM2-135M-Instruct}
    publish: {folder: datasets/gemma_vectors}
  swedish_sentences:
    sources: [{path: inbox/swedish, name: model-written samples}]
    split: sentences
    language: sv
    annotator: {kind: prototype, model: ./models/swedish}
    publish: {folder: datasets/swedish_sentences}
  ielts_essays:
    sources: [{path: inbox/ielts, name: model-written samples}]
    columns: {learner: learner, date: date}
    annotators:
      band: {kind: band, model: ./models/ielts}
      vectors: {kind: vectors, model: HuggingFaceTB/SmolLM2-135M-Instruct}
      sentences: {kind: prototype, model: ./models/english, split: sentences}
    publish: {folder: datasets/ielts_essays}
  german_essays:
    sources: [{path: inbox/german, name: model-written samples}]
    annotator: {kind: features, model: ./models/german}
    publish: {folder: datasets/german_essays}
