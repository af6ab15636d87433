"""The store's tables. A missing one is empty. Changing one needs a new FORMAT_VERSION and a migration."""

import pyarrow as pa

FORMAT_VERSION = 3
CURRENT, REPLACED, REMOVED = "current", "replaced", "removed"
MISREAD = "misread"  # removed, because an earlier release read it wrongly
LEFT = [REMOVED, MISREAD]
ERASED_REASON = "erased on request"

STATE = pa.schema([("key", pa.string()), ("value", pa.string())])

# By these notes, what was erased is found in a dataset. `kind` says of what.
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
        ("day", pa.date32()),  # of a reject
    ]
)
# A FileRecord, with the file's rows. A long file has several pages, which differ only in `rows` and `rejects`.
LEDGER = pa.schema(
    [
        ("name", pa.string()),
        ("source", pa.string()),
        ("version", pa.string()),
        ("settings", pa.string()),
        ("size", pa.int64()),
        ("sha256", pa.string()),
        ("mirror", pa.bool_()),
        ("present", pa.bool_()),
        ("contested", pa.bool_()),
        ("problem", pa.string()),
        ("problem_day", pa.date32()),
        ("licenses", pa.list_(pa.string())),
        ("rows", pa.list_(FILE_ROW)),
        ("rejects", pa.list_(FILE_ROW)),  # again, so that they can be listed without reading the rest
    ]
)

SENTENCE = pa.struct(
    [("start", pa.int32()), ("end", pa.int32()), ("text_hash", pa.string()), ("languages", pa.string())]
)
# A row for each version of each answer.
ANSWERS = pa.schema(
    [
        ("document_id", pa.string()),
        ("revision", pa.int64()),  # numbers the ingest that added this version
        ("arrival", pa.int64()),  # the newest version's revision. Versions that stand share it, and their day
        ("status", pa.string()),
        ("retired_on", pa.date32()),
        ("content", pa.string()),
        ("text", pa.string()),
        ("question", pa.string()),
        ("text_hash", pa.string()),
        ("question_hash", pa.string()),
        ("languages", pa.string()),  # those that it could be in; null until an annotator expects one
        ("attempt", pa.string()),  # the flags of a text that is no honest one; null until an annotator grades essays
        ("sentences", pa.list_(SENTENCE)),  # null until an annotator splits, and then kept, since ids follow them
        ("label", pa.string()),
        ("kept", pa.string()),  # the `keep` columns, as a JSON object
        ("learner", pa.string()),
        ("day", pa.date32()),
        ("source", pa.string()),
        ("mirror", pa.bool_()),  # it is removed once no file gives it
    ]
)

# Each fingerprint has a table, with these columns and then those that its kind stores.
RESULT = pa.schema(
    [
        ("input", pa.string()),
        ("computed_at", pa.int64()),  # rises with each commit; of two results for one input, the later counts
        ("tokens", pa.int32()),
        ("flags", pa.list_(pa.string())),
        ("failed", pa.bool_()),
    ]
)

# Keyed hashes, numbered as they came. `revision` is that of the ingest which brought one.
NAME_PARTS = pa.schema([("part", pa.string()), ("number", pa.int64()), ("revision", pa.int64())])

LEARNERS = pa.schema([("learner", pa.string()), ("name", pa.string())])

# It follows from the answers, and is made again after an erasure.
COPIES = pa.schema(
    [
        ("document_id", pa.string()),
        ("revision", pa.int64()),
        ("method", pa.string()),
        ("bands", pa.list_(pa.int64())),  # by which later copies find it
        ("duplicate_of", pa.string()),
        ("copied", pa.list_(pa.string())),  # the learner, else the id, of each answer that it copies
    ]
)

# Appended to. Of one reviewer's reviews of one text on one scale, the last counts.
REVIEWS = pa.schema(
    [
        ("id", pa.string()),
        ("wording", pa.string()),  # hashes of the question and text that the reviewer read
        ("scale", pa.string()),
        ("reviewed_label", pa.string()),  # null withdraws the review
        ("model_grade", pa.string()),  # as the reviewer saw it
        ("reviewer", pa.string()),
        ("reviewed_at", pa.timestamp("us", "UTC")),
        ("day", pa.date32()),  # the text's, which tells the publisher where to look
        ("drawn", pa.bool_()),  # the text was drawn at random, and graded with the model's grade hidden
    ]
)
