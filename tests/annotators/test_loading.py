"""Getting a model by Hub name or from a folder, and what is said when that fails."""

import json
import shutil
import subprocess
import sys

import pytest

import cefrflow
from cefrflow import samples
from cefrflow.errors import ConfigError, InputError, ModelError
from cefrflow.grading.levels import parse_band, parse_level
from cefrflow.training.train import train
from support import tiny_models


def test_the_default_models_load_by_name_in_their_published_formats(hub, tmp_path, gemma, bert, qwen, band, prototype):
    hub.add("google/gemma-2-2b", gemma, kind="models").files["modeling.py"] = b"raise SystemExit"
    hub.add("KB/bert-base-swedish-cased", {"config.json": (bert / "config.json").read_bytes()}, kind="models")
    swedish = tiny_models.save_prototype(tmp_path / "sv", bert, encoder_name="KB/bert-base-swedish-cased")
    hub.add("fffffwl/swe-cefr-sp", swedish, kind="models")
    hub.add("Qwen/Qwen3-Embedding-8B", qwen, kind="models")
    adapter = tiny_models.save_band(tmp_path / "ielts", qwen, base_name="Qwen/Qwen3-Embedding-8B")
    hub.add("ndtran0101/qwen3-embedding-8b-ielts-band-lora", adapter, kind="models")
    for kind, folder in {"vectors": gemma, "prototype": prototype, "band": band}.items():
        assert cefrflow.load(kind).annotate(["Hej på dig."]) == cefrflow.load(kind, folder).annotate(["Hej på dig."])
    assert not any(path.endswith(".py") for _, path in hub.requests)


def test_gated_missing_and_misspelt_models_say_what_to_do(hub, gemma):
    hub.add("google/gemma-2-2b", gemma, kind="models", gated=True)
    hub.add("lab/open", gemma, kind="models")
    with pytest.raises(
        ModelError, match=r"Accept its terms at https://huggingface.co/google/gemma-2-2b.*hf auth login"
    ):
        cefrflow.load("vectors")
    with pytest.raises(ModelError, match="neither a folder nor a model on the Hub"):
        cefrflow.load("vectors", "lab/opne")
    with pytest.raises(ModelError, match="no revision v9"):
        cefrflow.load("vectors", "lab/open", revision="v9")
    with pytest.raises(ModelError, match=r"no adapter_config\.json"):
        cefrflow.load("band", "lab/open")
    with pytest.raises(ModelError, match="cefrflow train prototype"):
        cefrflow.load("prototype", "lab/open")
    with pytest.raises(ModelError, match="no model folder"):
        cefrflow.load("vectors", "./models/none")


@pytest.mark.parametrize("damage", ["deleted", "cut"])
@pytest.mark.parametrize(
    ("kind", "fixture", "file"),
    [
        ("vectors", "gemma", "model.safetensors"),
        ("vectors", "gemma", "config.json"),
        ("vectors", "gemma", "tokenizer.json"),
        ("prototype", "prototype", "model.safetensors"),
        ("prototype", "prototype", "tokenizer.json"),
        ("band", "band", "head_np.npz"),
        ("band", "band", "meta.json"),
        ("band", "band", "adapter_model.safetensors"),
    ],
)
def test_an_incomplete_folder_gets_a_message(request, tmp_path, kind, fixture, file, damage):
    path = shutil.copytree(request.getfixturevalue(fixture), tmp_path / "copy") / file
    path.unlink() if damage == "deleted" else path.write_bytes(path.read_bytes()[:30])
    with pytest.raises(ModelError, match=str(path.parent)):
        cefrflow.load(kind, path.parent)


def test_a_model_s_own_code_is_never_run(gemma, tmp_path):
    folder = shutil.copytree(gemma, tmp_path / "copy")
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(ModelError, match="never run"):
        cefrflow.load("vectors", folder)
    assert not (tmp_path / "ran").exists()


def test_a_model_from_a_newer_cefrflow_is_refused(bert, tmp_path):
    with pytest.raises(ModelError, match="Upgrade cefrflow"):
        cefrflow.load("prototype", tiny_models.save_prototype(tmp_path, bert, cefrflow_format=3))


def test_mistakes_in_a_call_are_named(gemma):
    with pytest.raises(ConfigError, match="vectors, prototype, band"):
        cefrflow.load("vector")
    with pytest.raises(ConfigError, match="band has no setting layer"):
        cefrflow.load("band", layer=3)
    with pytest.raises(ConfigError, match="precision must be one of"):
        cefrflow.load("vectors", precision="fp16")
    with pytest.raises(ModelError, match="layers are 0 to 4"):
        cefrflow.load("vectors", gemma, layer=26)
    model = cefrflow.load("vectors", gemma)
    with pytest.raises(InputError, match="not one string"):
        model.annotate("Hej.")
    with pytest.raises(InputError, match="must be strings"):
        model.annotate([float("nan")])
    assert model.annotate([]).column_names == ["hidden_vector", "tokens", "flags", "cefr_level"]


@pytest.mark.slow
def test_the_annotators_run_with_the_engine_s_few_dependencies(gemma, prototype, band):
    absent = ["airflow", "datasets", "deltalake", "polars", "pydantic", "py3langid", "sklearn"]
    script = f"""
import sys
sys.modules.update(dict.fromkeys({absent}))
import cefrflow
for kind, folder in zip(["vectors", "prototype", "band"], sys.argv[1:]):
    print(len(cefrflow.load(kind, folder).annotate(["Hej."])))
"""
    done = subprocess.run([sys.executable, "-c", script, gemma, prototype, band], capture_output=True, text=True)
    assert done.stdout.split() == ["1", "1", "1"], done.stderr


@pytest.mark.parametrize("kind", ["vectors", "prototype", "features"])
@pytest.mark.slow
def test_overwriting_a_loaded_model_s_files_changes_no_result(kind, gemma, prototype, sentences, tmp_path):
    folder = tmp_path / "model"
    if kind == "features":
        train(kind, [samples.path("german")], folder)
    else:
        shutil.copytree(gemma if kind == "vectors" else prototype, folder)
    model = cefrflow.load(kind, folder, precision="fp32")
    before = model.annotate(sentences)
    with (folder / "model.safetensors").open("r+b") as weights:
        weights.write(bytes((folder / "model.safetensors").stat().st_size))
    assert model.annotate(sentences) == before


def test_labels_are_read_as_people_write_them():
    assert [parse_level(label) for label in ("b1 ", "A2+", " c 2", "A2 +")] == ["B1", "A2", "C2", "A2"]
    assert {parse_level(label) for label in ("NA", "EMPTY", "unrated", "Unassessable", "B", "A2/B1", "", None)} == {
        None
    }
    assert [parse_band(label) for label in ("6,5", "7.5\r\r", "7", "9.00", "6.5E+00", "\uff16\uff0e\uff15")] == [
        6.5,
        7.5,
        7,
        9,
        6.5,
        6.5,
    ]
    assert {parse_band(label) for label in ("9.5", "6.3", "<4", "nan", "65", "B2", None)} == {None}
