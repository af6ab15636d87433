# The pipelines that docker-compose.yaml runs. It mounts this file beside the inbox, so paths start at ./deployment.
# docs/configuration.md lists every key.

store: s3://cefrflow/store
pipelines:
  swedish_sentences:
    sources: [{path: inbox/swedish}]
    split: sentences
    annotator: {kind: prototype, model: fffffwl/swe-cefr-sp}
    publish: {folder: datasets/swedish_sentences}

  # These two want the gpu profile, and Gemma a token whose user has accepted its terms.
  gemma_vectors:
    enabled: false
    sources:
      - hub: UniversalCEFR/readme_en
      - hub: UniversalCEFR/cefr_sp_en
      - hub: UniversalCEFR/cefr_asag_en
      - hub: UniversalCEFR/elg_cefr_en
      - path: inbox/english
    annotator: {kind: vectors, model: google/gemma-2-2b, layer: 26}
    publish: {folder: datasets/gemma_vectors}
  ielts_essays:
    enabled: false
    sources: [{path: inbox/ielts}]
    annotator: {kind: band, model: ndtran0101/qwen3-embedding-8b-ielts-band-lora}
    publish: {folder: datasets/ielts_essays}

  # It has no published model. Train one with the training DAG, under the name german.
  german_essays:
    enabled: false
    sources: [{path: inbox/german}]
    annotator: {kind: features, model: ./models/german}
    publish: {folder: datasets/german_essays}
