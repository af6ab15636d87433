import json

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

import cefrflow
from cefrflow import samples
from cefrflow.annotators.features import trainer as features
from cefrflow.annotators.features.model import logits
from cefrflow.annotators.features.trainer import RECIPES, designer, forest_arrays
from cefrflow.errors import ConfigError, ModelError
from cefrflow.models.essays import whole_essays
from cefrflow.training.options import Options
from cefrflow.training.train import train
from cefrflow.writing.measures import measures
from support import plain
from support.project import write
from support.training import NO_BASE

GERMAN = samples.read("german")
TEXTS, LABELS = [row["text"] for row in GERMAN], [row["label"] for row in GERMAN]

pytestmark = pytest.mark.usefixtures("quick")


def test_the_fifteen_measures():
    found = measures("Am 3. Mai kam er, und er blieb. Dennoch schrieb sie z.B. Entschuldigungen, weil er schlief!")
    assert len(found) == 15
    assert found == pytest.approx(
        {
            "characters": 91,
            "words": 16,
            "sentences": 2,
            "mean word length": 68 / 16,
            "type-token ratio": 14 / 16,
            "share of words over 7 letters": 1 / 16,
            "share of words of 10 letters or more": 1 / 16,
            "mean sentence length": 8,
            "deviation of sentence length": 1,
            "commas a sentence": 1,
            "basic connectors": 1,
            "advanced connectors": 1,
            "root type-token ratio": 14 / 4,
            "subordinating conjunctions a sentence": 0.5,
            "logarithm of words": np.log(16),
        }
    )


@pytest.mark.parametrize("recipe", [None, *RECIPES])
@pytest.mark.slow
def test_each_recipe_learns_and_the_default_is_the_winner(tmp_path, recipe):
    result = train("features", [samples.path("german")], tmp_path / "model", Options(base="none", recipe=recipe))
    compared = result.evaluation["recipes"]
    winner = max(compared, key=lambda name: compared[name]["weighted_f1"] + compared[name]["qwk"])
    assert json.loads((result.folder / "config.json").read_text())["recipe"] == (recipe or winner)
    assert result.evaluation["overall"]["qwk"]["value"] == compared[recipe or winner]["qwk"] > 0.85
    assert {path.suffix for path in result.folder.glob("*.*")} == {".json", ".safetensors", ".md", ".hashes"}
    assert len({path.stat().st_mode for path in result.folder.glob("*.*")}) == 1
    table = cefrflow.load("features", result.folder).annotate([*TEXTS, "", "123 ?", "ß" * 5000])
    assert np.mean(np.array(table["level"][:40]) == LABELS) > 0.9
    assert table["flags"].to_pylist()[40:] == [["empty"], ["too_short"], ["too_short"]]


def test_terms_come_from_the_training_rows_alone_and_from_no_single_text():
    texts = [
        f"{text} geheimwort Xhevdet" if number >= 30 else text
        for number, text in enumerate([f"Zyxw {TEXTS[0]}", *TEXTS[1:]])
    ]
    design_for = designer(texts, None)
    assert "geheimwort" in design_for(np.arange(40)).terms["words"]
    assert "xhevdet" not in " ".join(design_for(np.arange(40)).terms["words"])
    assert not {"geheimwort", "zyxw"} & set(design_for(np.arange(30)).terms["words"])


def test_a_forest_as_arrays_votes_as_scikit_learn_does():
    random = np.random.default_rng(0)
    features, levels = random.normal(size=(200, 8)).astype(np.float32), random.choice([0, 2, 3], 200)
    forest = RandomForestClassifier(20, class_weight="balanced", random_state=0).fit(features[:100, 2:], levels[:100])
    votes = np.exp(logits(features, forest_arrays(forest, np.arange(2, 8))))
    np.testing.assert_allclose(votes[:, [0, 2, 3]], forest.predict_proba(features[:, 2:]), atol=2e-3)


def test_a_base_reads_long_essays_whole(tmp_path, bert):
    folder = train("features", [samples.path("german")], tmp_path / "model", Options(base=str(bert))).folder
    model = cefrflow.load("features", folder, max_tokens=64, precision="fp32")
    long = " ".join(TEXTS[:5])
    table = model.annotate([long])
    assert table["flags"].to_pylist() == [[]]
    assert table["tokens"][0].as_py() > len(plain.AutoTokenizer.from_pretrained(bert)(long).input_ids) > 300
    states, _ = whole_essays(model.engine, ["Hallo.", long, long[:-1] + "?"])
    np.testing.assert_allclose(
        states[0], np.hstack([plain.vectors(bert, ["Hallo."], layer)[0] for layer in (2, 3, 4)]), atol=1e-4
    )
    assert np.abs(states[1] - states[2]).max() > 1e-4


def test_a_folder_that_cannot_be_loaded_names_the_fix(tmp_path, prototype):
    """Nothing in the folder depends on scikit-learn's version, so only these cases are left."""
    folder = train("features", [samples.path("german")], tmp_path / "model", NO_BASE).folder
    (folder / "model.safetensors").write_bytes(b"half")
    with pytest.raises(ModelError, match="train it again"):
        cefrflow.load("features", folder)
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"cefrflow_format": 3}))
    with pytest.raises(ModelError, match="Upgrade cefrflow"):
        cefrflow.load("features", folder)
    with pytest.raises(ModelError, match="not a features model"):
        cefrflow.load("features", prototype)
    with pytest.raises(ConfigError, match="cefrflow train features"):
        cefrflow.load("features")


def test_reviewed_texts_choose_neither_the_recipe_nor_the_temperature(tmp_path, monkeypatch):
    fitted_on = []
    monkeypatch.setattr(features, "fit_temperature", lambda _scale, raw, _truth: fitted_on.append(len(raw)) or 1.0)
    hard = [{"text": row["text"], "reviewed_label": "C2"} for row in samples.read("swedish")[:30]]
    origins = [samples.path("german"), write(tmp_path / "reviewed.csv", hard)]
    result = train("features", origins, tmp_path / "model", NO_BASE)
    recipe = json.loads((result.folder / "config.json").read_text())["recipe"]
    assert result.evaluation["recipes"][recipe]["qwk"] == result.evaluation["overall"]["qwk"]["value"]
    assert (result.examples, fitted_on) == (70, [40])
