"""What an owner adds to the card stays."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from cefrflow.privacy.forget import forget
from cefrflow.publishing.card_merging import with_owners_additions

TERMS = """\
# Reviewed by our lawyers
extra_gated_prompt: >-
  Use it for research only.

  Do not identify anyone.
extra_gated_fields:
  I agree: checkbox
  Commercial: {type: select, options: [Yes, No]}
pretty_name: Våra svar
"""
CITATION = "## Citation\n\n```\n# not a heading\n@misc{svar}\n```\n\n| Who | Role |\n|---|---|\n| Us | All |"


def header(card):
    return yaml.safe_load(card.split("---\n")[1])


@pytest.mark.slow
def test_the_owner_s_keys_and_sections_outlive_publishes_and_erasures(project, load_dataset):
    file = project.dataset / "README.md"
    project.configure(language="sv").write("a.csv", ["Hej på dig."])
    project.run()
    assert header(file.read_text())["language"] == ["sv"]
    card = file.read_text().replace("tags:\n", f"{TERMS}license: cc-by-4.0\ntags:\n- education\n")
    card = card.replace("## Model\n", "Collected in Lund.\n\n## Model\n") + f"\n{CITATION}\n"
    file.write_bytes(card.replace("\n", "\r\n").encode())
    assert project.run()["commit"] is None

    for number in range(2):
        project.write(f"{number}.csv", [f"Mening {number}.", f"Ord {number}."])
        project.run()
    forget(project.pipeline, ids=project.column("id")[:1])
    card = file.read_text()
    assert [card.count(theirs) for theirs in (TERMS.partition("\n")[2], "lawyers", CITATION)] == [1, 1, 1]
    assert card.index("4 texts") < card.index("Collected in Lund.") < card.index("## Model")
    assert (card.count("texts, annotated"), card.count("| inbox |")) == (1, 1)
    assert (header(card)["tags"], header(card)["license"]) == (["cefr", "cefrflow", "education"], "cc-by-4.0")
    assert len(load_dataset(project.dataset)) == 4


def ours(rows):
    body = f"# Name\n\n{rows} texts.\n\n## Model\n\n| a |\n|---|\n| {rows} |\n\n## Schema\n\nEnd.\n"
    return f"---\ntags:\n- cefr\n---\n\n{body}"


@given(
    st.lists(st.tuples(st.integers(0, 14), st.sampled_from(["\n## Theirs {}\n", "Note {}.", "- item {}"])), max_size=4)
)
def test_no_added_line_is_ever_lost_or_doubled_and_none_of_ours_goes_stale(additions):
    lines = ours(1).splitlines()
    added = [text.format(number) for number, (_, text) in enumerate(additions)]
    for (place, _), text in zip(additions, added, strict=True):
        lines.insert(4 + place, text)
    card = "\n".join(lines)
    for rows in (2, 3):
        card = with_owners_additions(ours(rows), ours(rows - 1), card)
    expected = [*ours(3).splitlines(), *map(str.strip, added)]
    assert sorted(filter(None, card.splitlines())) == sorted(filter(None, expected))
    assert with_owners_additions(ours(3), ours(3), card) == card


def test_a_card_with_no_additions_is_ours_alone():
    assert with_owners_additions(ours(2), ours(1), ours(1)) == ours(2)


def test_a_header_in_braces_keeps_its_keys():
    found = ours(1).replace("tags:\n- cefr", "{tags: [cefr], extra_gated_prompt: Ask us}")
    assert header(with_owners_additions(ours(2), ours(1), found)) == {"tags": ["cefr"], "extra_gated_prompt": "Ask us"}
