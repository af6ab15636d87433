"""What a result's `flags` can say."""

TRUNCATED = "truncated"
TOO_SHORT = "too_short"
NO_QUESTION = "no_question"
OTHER_LANGUAGE = "other_language"
SANITIZED = "sanitized"

# With one of these, a text has no result.
EMPTY = "empty"
TOO_LONG = "too_long"
NOT_FINITE = "not_finite"

MOST_CHARACTERS = 100_000
FAILURES = {
    EMPTY: "the text is empty",
    TOO_LONG: f"the text is over {MOST_CHARACTERS:,} characters",
    NOT_FINITE: "the model's output is not finite, even in fp32",
}
