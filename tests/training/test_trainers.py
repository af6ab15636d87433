"""Each recipe learns, saves what it learned, and loads by its published method."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import cefrflow
from cefrflow import samples
from cefrflow.errors import ConfigError, InputError, ModelError
from cefrflow.training import trials
from cefrflow.training.options import Options
from cefrflow.training.train import train
from support import plain, tiny_models
from support.project import write

SWEDISH = samples.read("swedish")
ENDS = [row for row in SWEDISH if row["label"] in ("A1", "C2")]
# The marks at the end give the band away.
MARKED = [
    {"question": "Why?", "text": row["text"] + "!" * 20 * (n % 2), "label": 5 + 2 * (n % 2)}
    for n, row in enumerate(SWEDISH[:40])
]

pytestmark = pytest.mark.usefixtures("quick")


def trained(tmp_path, kind, rows, name="model", **options):
    return train(kind, [write(tmp_path / "a.csv", rows)], tmp_path / name, Options(precision="fp32", **options))


def score(result, name):
    return result.evaluation["overall"][name]["value"]


@pytest.mark.parametrize(
    "options",
    [
        {"frozen": True},
        {"epochs": 2},
        {"blocks": 1, "layer": 3, "prototypes": 1},
        {"recipe": "published", "prototypes": 5},
    ],
    ids=str,
)
@pytest.mark.slow
def test_prototypes_learn_and_the_folder_stands_alone(tmp_path, bert, options):
    """B2 has one example, C1 none, and two rows have no usable label."""
    rows = [*ENDS, SWEDISH[60], {"text": "Hej.", "label": "NA"}, {"text": "Tja.", "label": ""}]
    result = trained(tmp_path, "prototype", rows, base=str(bert), **options)
    assert (result.examples, result.skipped, result.evaluation["calibrated"]) == (41, 2, False)
    assert score(result, "accuracy") > 0.7
    config, tensors = (
        json.loads((result.folder / "config.json").read_text()),
        load_file(result.folder / "model.safetensors"),
    )
    assert str(bert.parent) not in str(config) + (result.folder / "README.md").read_text()
    assert tensors["prototypes"].shape[:2] == (6, options.get("prototypes", 3))

    pretrained, layer = load_file(bert / "model.safetensors"), config["layer_index"]
    changed = {int(name.split(".")[2]) for name in pretrained if not tensors[f"encoder.{name}"].equal(pretrained[name])}
    assert changed == (set() if options.get("frozen") else set(range(layer - options.get("blocks", layer), layer)))

    encoder, tokenizer = plain.AutoModel.from_pretrained(bert), plain.AutoTokenizer.from_pretrained(bert)
    encoder.load_state_dict({name.removeprefix("encoder."): value for name, value in tensors.items()}, strict=False)
    encoder.save_pretrained(tmp_path / "tuned")
    tokenizer.save_pretrained(tmp_path / "tuned")
    texts = [row["text"] for row in ENDS]
    unit = torch.nn.functional.normalize
    cosines = (
        unit(torch.tensor(plain.vectors(tmp_path / "tuned", texts, layer)))
        @ unit(unit(tensors["prototypes"], dim=-1).mean(1)).T
    )
    expected = (config["temperature"] * cosines + torch.tensor(config["level_offsets"])).softmax(-1)
    table = cefrflow.load("prototype", result.folder, precision="fp32").annotate(texts)
    np.testing.assert_allclose(plain.matrix(table, "probabilities"), expected, atol=2e-3)
    assert np.mean(np.array(table["level"]) == [row["label"] for row in ENDS]) > 0.85
    assert "C1" not in table["level"].to_pylist()


def test_tuning_that_does_harm_is_undone(tmp_path, bert, monkeypatch):
    monkeypatch.setattr("cefrflow.annotators.prototype.trainer._LEARNING_RATE", 0.5)
    kept, frozen = (
        trained(tmp_path, "prototype", ENDS[::2], str(each), base=str(bert), frozen=each) for each in (False, True)
    )
    assert len({(each.folder / "model.safetensors").read_bytes() for each in (kept, frozen)}) == 1
    assert "none was tuned" in (kept.folder / "README.md").read_text()


@pytest.mark.parametrize("options", [{"frozen": True}, {"blocks": 1}, {"blocks": 4, "recipe": "published"}], ids=str)
@pytest.mark.slow
def test_a_band_model_learns_and_loads_by_the_card_s_method(tmp_path, qwen, options):
    result = trained(tmp_path, "band", MARKED, base=str(qwen), **options)
    assert score(result, "mae") < 0.7  # any constant guess gives 1
    essays = [row["text"] for row in MARKED], ["Why?"] * len(MARKED)
    table = cefrflow.load("band", result.folder, precision="fp32").annotate(*essays)
    np.testing.assert_allclose(
        [table["mu"], table["sigma"]], plain.mu_and_sigma(result.folder, qwen, *essays), atol=1e-4
    )
    assert np.abs(np.array(table["mu"]) - [row["label"] for row in MARKED]).mean() < 0.5
    adapter = load_file(result.folder / "adapter_model.safetensors")
    assert sum(bool(value.any()) for name, value in adapter.items() if "lora_B" in name) == 7 * options.get("blocks", 0)


@pytest.mark.parametrize("kind", ["prototype", "band", "features"])
@pytest.mark.slow
def test_training_in_bf16_saves_float32_weights_that_grade(tmp_path, bert, qwen, kind):
    rows, base = (MARKED[:12], qwen) if kind == "band" else (ENDS[::3], bert)
    options = Options(base=str(base), precision="bf16", **{} if kind == "features" else {"epochs": 1, "blocks": 2})
    folder = train(kind, [write(tmp_path / "a.csv", rows)], tmp_path / "model", options).folder
    (weights,) = folder.glob("*.safetensors")
    assert torch.bfloat16 not in {tensor.dtype for tensor in load_file(weights).values()}
    given = cefrflow.load(kind, folder).annotate([row["text"] for row in rows], ["Why?"] * len(rows))
    truth = [row["label"] if kind == "band" else row["label"] == "C2" for row in rows]
    assert np.corrcoef(given["mu" if kind == "band" else "expected_level"], truth)[0, 1] > 0.7


@pytest.mark.parametrize("family", ["distilbert", "mpnet", "deberta-v2", "gpt2"])
@pytest.mark.slow
def test_other_families_can_be_fine_tuned(tmp_path, family):
    shape = tiny_models.SHAPE | {"num_hidden_layers": 3}
    base = tiny_models.save_model(tmp_path / "base", family, **shape)
    folder = trained(tmp_path, "prototype", ENDS[::3], base=str(base), epochs=1).folder
    expected = cefrflow.load("prototype", folder).annotate([ENDS[0]["text"], ENDS[-1]["text"]])["expected_level"]
    assert expected[0].as_py() < expected[1].as_py()


@pytest.mark.parametrize("kind", ["prototype", "band", "features"])
@pytest.mark.slow
def test_a_seed_repeats_a_run_to_the_byte(tmp_path, bert, qwen, kind):
    rows, base = (MARKED[:20], qwen) if kind == "band" else (ENDS[::2], bert)
    options = {"base": "none", "recipe": "forest"} if kind == "features" else {"base": str(base), "epochs": 1}
    folders = [
        trained(tmp_path, kind, rows, name, seed=seed, **options).folder
        for name, seed in zip("abc", (1, 1, 2), strict=True)
    ]
    first, again, other = ({path.name: path.read_bytes() for path in folder.glob("*.*")} for folder in folders)
    assert first == again
    assert all(first[name] != other[name] for name in first if name.endswith("safetensors"))


def test_many_texts_are_tuned_once_and_calibrated_on_a_part_that_was_held_out(tmp_path, bert, monkeypatch):
    monkeypatch.setattr(trials, "_ENOUGH_FOR_ONE_SPLIT", 100)
    rows = [row | {"text": f"{row['text']} {number}"} for number in range(3) for row in SWEDISH[:90]]
    stages = []
    result = train(
        "prototype",
        [write(tmp_path / "a.csv", rows)],
        tmp_path / "model",
        Options(base=str(bert), epochs=1),
        progress=lambda stage, total: stages.append((stage, total)) or (lambda _count: None),
    )
    assert [total for stage, total in stages if "Tuning" in stage] == [216]
    assert json.loads((result.folder / "calibration.json").read_text())["labels"] == result.evaluation["texts"] == 54


def test_bad_training_input_is_refused_and_leaves_no_folder(tmp_path, bert):
    good, out = write(tmp_path / "good.csv", SWEDISH), tmp_path / "out/model"
    on_bert = Options(base=str(bert))
    with pytest.raises(InputError, match=r"a\.csv: No column is called label"):
        train("prototype", [write(tmp_path / "a.csv", ["Hej."])], out, on_bert)
    with pytest.raises(InputError, match="0 of 120 rows"):
        train("band", [good], out, on_bert)
    with pytest.raises(InputError, match="at least 10 different texts"):
        train("features", [write(tmp_path / "b.csv", ENDS[::8])], out)
    with pytest.raises(InputError, match="from 2 learners"):
        train(
            "features",
            [write(tmp_path / "c.csv", [row | {"Student": row["label"]} for row in ENDS])],
            out,
            Options(base="none"),
        )
    with pytest.raises(ModelError, match="no model folder"):
        train("prototype", [good], out, Options(base="./none"))
    with pytest.raises(ConfigError, match="exists already"):
        train("prototype", [good], tmp_path, on_bert)
    for kind, options, said in [
        ("vectors", {}, "cannot be trained"),
        ("features", {"epochs": 2}, "epochs does not apply"),
        ("prototype", {"recipe": "forest"}, "ordinal, published"),
        ("prototype", {"frozen": True, "blocks": 2}, "does not go with frozen"),
        ("prototype", {"base": str(bert), "layer": 9}, "layers are 1 to 4"),
        ("prototype", {"epochs": 0}, "epochs: "),
    ]:
        with pytest.raises(ConfigError, match=said):
            train(kind, [good], out, Options.given(options))
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize("options", [{"frozen": True}, {"blocks": 1, "epochs": 1}], ids=str)
def test_answers_of_several_sentences_are_learnt_and_calibrated_as_they_are_graded(tmp_path, bert, options):
    """Only the last sentence gives the level away."""
    rows = [
        {
            "text": f"{row['text']} {SWEDISH[-1 - n]['text']} {'Ja ja ja!' if n % 2 else 'Vem då, vem?'}",
            "label": "AB"[n % 2] + "1",
        }
        for n, row in enumerate(SWEDISH[60:])
    ]
    result = trained(tmp_path, "prototype", [*rows, *ENDS[:3]], base=str(bert), **options)
    assert json.loads((result.folder / "calibration.json").read_text())["labels"] == len(rows)
    graded = cefrflow.load("prototype", result.folder, precision="fp32").annotate(
        [row["text"] for row in (*rows, ENDS[0])]
    )
    assert graded["calibrated"].to_pylist() == [True] * len(rows) + [False]
    expected = graded["expected_level"].to_numpy()[:-1]
    assert expected[1::2].mean() - expected[::2].mean() > 0.5
    assert score(result, "spearman") > 0.6
