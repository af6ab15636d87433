# Relative paths start at this file. `cefrflow check` tests it, and docs/configuration.md lists every key.

store: data      # texts and results: a folder, or s3://bucket/prefix
timezone: UTC    # where a day begins and ends, such as Europe/Stockholm

pipelines:
  # A CEFR level for each Swedish sentence. Needs no token and no GPU.
  swedish_sentences:
    schedule: "0 0 * * *"
    sources:
      - path: inbox/swedish    # spreadsheets, CSV, JSON, Parquet, essays in Word or PDF, and ZIPs of them
    # A column called text, sentence or essay is found by itself. Name the others that you have:
    # columns: {text: svar, id: svar_id, date: inlämnad, learner: elev}
    # keep: [kurs]             # no other input column is stored or published
    split: sentences
    annotator: {kind: prototype, model: fffffwl/swe-cefr-sp}
    # The dataset goes to data/swedish_sentences/dataset until you name a repo, which is created private:
    # publish: {repo: my-org/swedish-levels}

  # Gemma's mean hidden state for each English text. Accept the terms at https://huggingface.co/google/gemma-2-2b
  # and log in with `hf auth login`. Best on a GPU.
  gemma_vectors:
    enabled: false    # true puts it on its schedule
    sources:
      - hub: UniversalCEFR/readme_en
      - hub: UniversalCEFR/cefr_sp_en
      - hub: UniversalCEFR/cefr_asag_en
      - hub: UniversalCEFR/elg_cefr_en
      - path: inbox/english
    annotator: {kind: vectors, model: google/gemma-2-2b, layer: 26}
    # publish: {repo: my-org/cefr-gemma-vectors}

  # An IELTS band for each essay. Files need a question or prompt column. The weights take 16 GB of GPU memory.
  ielts_essays:
    enabled: false
    sources:
      - path: inbox/ielts
    annotator: {kind: band, model: ndtran0101/qwen3-embedding-8b-ielts-band-lora}
    # publish: {repo: my-org/ielts-bands}

  # A CEFR level for each German essay. It has no published model, so train one on essays that have a level:
  #   cefrflow train features labelled.xlsx -o models/german
  german_essays:
    enabled: false
    sources:
      - path: inbox/german
    annotator: {kind: features, model: ./models/german}
    # publish: {repo: my-org/german-levels}
