"""The store's tables. A missing one is empty. Changing one needs a new FORMAT_VERSION and a migration."""

import pyarrow as pa

FORMAT_VERSION = 2
CURRENT, REPLACED, REMOVED = "current", "replaced", "removed"
MISREAD = "misread"  # removed, because an earlier release read it wrongly
LEFT = [REMOVED, MISREAD]
ERASED_REASON = "erased on request"

STATE = pa.schema([("key", pa.string()), ("value", pa.string())])

# Of kind "id": the rows and documents that were erased, by which they are found in a dataset.
ERASED = pa.schema([("kind", pa.string()), ("value", pa.string())])

# A Mark in each row.
MARKS = pa.schema(
    [("kind", pa.string()), ("value", pa.string()), ("learner", pa.string()), ("spared", pa.list_(pa.string()))]
)

FILE_ROW = pa.struct(
    [
        ("part", pa.string()),
        ("row", pa.int64()),
        ("document_id", pa.string()),
        ("content", pa.string()),
        ("learner", pa.string()),
        ("reason", pa.string()),
    ]
)
# A file has one row or more, which differ only in `rows`.
FILES = pa.schema(
    [
        ("name", pa.string()),
        ("source", pa.string()),
        ("version", pa.string()),
        ("settings", pa.string()),  # hash of the settings that it was read with
        ("size", pa.int64()),
        ("sha256", pa.string()),
        ("mirror", pa.bool_()),
        ("present", pa.bool_()),
        ("contested", pa.bool_()),  # a row lost its id to another file, and gets a new chance when files change
        ("problem", pa.string()),  # why the whole file is rejected; `rows` is then from its last good reading
        ("licenses", pa.list_(pa.string())),
        ("rows", pa.list_(FILE_ROW)),
    ]
)

TEXTS = pa.schema(
    [
        ("id", pa.string()),
        ("revision", pa.int64()),  # the table version that added the row
        ("status", pa.string()),
        ("retired_on", pa.date32()),
        ("document_id", pa.string()),
        ("content", pa.string()),
        ("text", pa.string()),
        ("question", pa.string()),
        ("text_hash", pa.string()),
        ("question_hash", pa.string()),
        ("start", pa.int32()),
        ("end", pa.int32()),
        ("label", pa.string()),
        ("kept", pa.string()),  # the `keep` columns, as a JSON object
        ("learner", pa.string()),
        ("day", pa.date32()),
        ("source", pa.string()),
        ("mirror", pa.bool_()),  # it is removed once no file gives it
    ]
)

RESULTS = pa.schema(
    [
        ("fingerprint", pa.string()),
        ("input", pa.string()),
        ("computed_at", pa.int64()),  # rises with each commit; of two results for one input, the later counts
        ("tokens", pa.int32()),
        ("flags", pa.list_(pa.string())),
        ("failed", pa.bool_()),
        ("raw", pa.list_(pa.float32())),
    ]
)

LANGUAGES = pa.schema([("language", pa.string()), ("text_hash", pa.string()), ("is_other", pa.bool_())])

# Appended to. Of two reviews of one text, the later counts.
REVIEWS = pa.schema(
    [
        ("id", pa.string()),
        ("wording", pa.string()),  # hashes of the question and text that the reviewer read
        ("reviewed_label", pa.string()),  # null withdraws the review
        ("model_grade", pa.string()),  # as the reviewer saw it
        ("reviewer", pa.string()),
        ("reviewed_at", pa.timestamp("us", "UTC")),
    ]
)
