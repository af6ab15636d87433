"""What a result's `flags` can say."""

TRUNCATED = "truncated"
TOO_SHORT = "too_short"
NO_QUESTION = "no_question"
OTHER_LANGUAGE = "other_language"
SANITIZED = "sanitized"
# Stored, but not shown: the grade is made of those of the text's sentences.
COMBINED = "combined"

# The text is no honest attempt, so its grade means little.
SCRAMBLED = "scrambled"
REPEATED = "repeated"
COPIES_QUESTION = "copies_question"
OFF_TOPIC = "off_topic"
NO_ATTEMPT = [SCRAMBLED, REPEATED, COPIES_QUESTION, OFF_TOPIC]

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
