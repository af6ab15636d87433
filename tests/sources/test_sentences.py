import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cefrflow.sources.sentences import sentence_spans


@pytest.mark.parametrize(
    "marked",
    [
        "Vi ses kl. 8 hos t.ex. Anna. |Det vill jag vara med i. |hon kom 3:e maj.",  # pitfall 26
        "T.ex. kom han sent p.g.a. snön, dvs. efter lunch. |Det gällde t.o.m. Erik.",
        "Vi köpte mjölk, ost m.m. |Sedan gick vi hem. |Anna m.fl. stannade.",
        "Den är 5 m. |jag mätte den. |det kostar 3.50 kr. i dag.",
        "jag gillar glass.|min bror gillar godis.|Vi delar!|bra va?|ja",
        "Hon föddes 1998. |hon bor på www.exempel.se och har anna.berg@exempel.se. |Slut.",
        '"Kom hit!" sa hon. |"Nej." |Han gick... och kom aldrig tillbaka.',
        "Min dag\n|Jag vaknade och\ngick upp\n\n|sedan åt jag",
        "1. Först kokar du vatten.\n|2. Sedan häller du i pastan.",
        "Boken av A. Lindgren är bra . |Läs den !!",
        "Är det sant ? ! |Ja. :)",
    ],
)
def test_sentences_end_where_marked(marked):
    text = marked.replace("|", "")
    assert [text[start:end] for start, end in sentence_spans(text)] == [part.strip() for part in marked.split("|")]


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from(["Hej", "då", "t.ex", "3", ".", "!", "…", '"', " ", "\n", ","]), max_size=14).map("".join)
)
def test_no_character_is_lost_or_doubled(text):
    pieces = [text[start:end] for start, end in sentence_spans(text)]
    assert "".join("".join(pieces).split()) == "".join(text.split())
    assert all(piece and piece == piece.strip() for piece in pieces)
