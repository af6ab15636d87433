"""`band` against a loopback server that answers as vLLM's OpenAI-style API is documented to."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from peft import PeftModel

import cefrflow
from cefrflow.errors import ConfigError, ModelError, TransientError
from cefrflow.hub import client as hub_client
from support import plain
from support.project import Project, write


@pytest.fixture
def vllm(band, qwen, monkeypatch):
    model = PeftModel.from_pretrained(plain.AutoModel.from_pretrained(qwen), band).eval()
    base = {"id": "base", "root": str(qwen), "parent": None}
    state = SimpleNamespace(requests=[], failures=[], change=lambda vector: vector, extra_tokens=0, key=None)
    state.models = [base, {"id": "ielts", "root": f"/adapters/{band.name}", "parent": "base"}]

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def answer(self, path, body):
            is_refused = state.key and self.headers["Authorization"] != f"Bearer {state.key}"
            status = (
                404 if self.path != path else 401 if is_refused else state.failures.pop() if state.failures else 200
            )
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def do_GET(self):
            self.answer("/v1/models", {"object": "list", "data": state.models})

        @torch.inference_mode()
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            state.requests.append(asked)
            last = [model(input_ids=torch.tensor([ids])).last_hidden_state[0, -1] for ids in asked["input"]]
            data = [{"index": index, "embedding": state.change(vector).tolist()} for index, vector in enumerate(last)]
            usage = {"prompt_tokens": sum(map(len, asked["input"])) + state.extra_tokens}
            self.answer("/v1/embeddings", {"object": "list", "data": data[::-1], "usage": usage})

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    monkeypatch.setattr(hub_client, "time", SimpleNamespace(sleep=lambda _seconds: None))
    state.url = f"http://127.0.0.1:{server.server_port}/v1"
    yield state
    server.shutdown()
    server.server_close()


def test_token_ids_go_in_batches_and_failures_are_tried_again(vllm, band, qwen, essays, monkeypatch):
    vllm.key = "secret"
    monkeypatch.setenv("VLLM_API_KEY", "secret")
    model = cefrflow.load("band", band, endpoint=vllm.url, batch_tokens=1600)
    vllm.requests.clear()
    vllm.failures += [503, 429]
    table = model.annotate(*essays)
    np.testing.assert_allclose([table["mu"], table["sigma"]], plain.mu_and_sigma(band, qwen, *essays), atol=1e-4)
    tokenizer = plain.AutoTokenizer.from_pretrained(qwen)
    expected = {
        tuple(plain.band_ids(band, tokenizer, question, essay)) for essay, question in zip(*essays, strict=True)
    }
    assert {tuple(ids) for asked in vllm.requests for ids in asked["input"]} == expected
    assert 1 < max(len(asked["input"]) for asked in vllm.requests) < len(expected)
    assert {(asked["model"], asked["use_activation"]) for asked in vllm.requests} == {("ielts", False)}
    vllm.failures += [503] * 6
    with pytest.raises(TransientError, match="vLLM server"):
        model.annotate(["One more."])


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ({"change": lambda vector: (vector / vector.norm()).bfloat16().float()}, "normalises"),
        ({"change": lambda vector: vector[:32]}, "vector of 64"),
        ({"extra_tokens": 1}, "neither cut nor add"),
        ({"key": "secret"}, "VLLM_API_KEY"),
        ({"models": [{"id": "a"}, {"id": "b"}]}, "Set served_as"),
    ],
)
def test_a_server_that_would_give_wrong_bands_is_refused_at_load(vllm, band, fault, said):
    vars(vllm).update(fault)
    with pytest.raises(ModelError, match=said):
        cefrflow.load("band", band, endpoint=vllm.url)


def test_the_base_model_alone_is_refused(vllm, band):
    with pytest.raises(ModelError, match="without the adapter"):
        cefrflow.load("band", band, endpoint=vllm.url, served_as="base")
    with pytest.raises(ConfigError, match="VLLM_API_KEY"):
        cefrflow.load("band", band, endpoint="http://me:secret@127.0.0.1/v1")


def test_a_model_is_known_by_what_the_server_loaded_and_not_by_its_name(vllm, band, qwen, tmp_path):
    def load(*models):
        vllm.models = list(models)
        cefrflow.load("band", band, endpoint=vllm.url)
        return vllm.requests[-1]["model"]

    base, ours = vllm.models
    namesake = tmp_path / band.name
    write(namesake / "adapter_model.safetensors", "other weights")
    for root in ("/adapters/poetry", str(namesake)):
        with pytest.raises(ModelError, match=f"serves the adapter {root}"):
            load(base, ours | {"root": root})
    for root in (f"/models/{qwen.name}/", f"/cache/models--lab--{qwen.name}/snapshots/0a1b"):
        with pytest.raises(ModelError, match="without the adapter"):
            load({"id": "ielts-merged", "root": root})
    assert load(base, ours | {"id": "poetry", "root": "/adapters/poetry"}, ours) == "ielts"
    assert load(base, ours | {"root": str(shutil.copytree(band, tmp_path / "renamed"))}) == "ielts"
    assert load({"id": "merged", "root": "/models/merged"}) == "merged"


def test_a_pipeline_needs_no_base_weights_and_publishes_no_address(vllm, band, qwen, tmp_path):
    (tmp_path / "light").mkdir()
    for file in qwen.glob("*.json"):
        (tmp_path / "light" / file.name).write_bytes(file.read_bytes())
    project = Project(tmp_path / "project", "band", band)
    project.configure(annotator={"endpoint": vllm.url, "base": str(tmp_path / "light")}).write("a.csv", ["An essay."])
    project.run()
    assert len(project.rows()) == 1
    assert not any(b"127.0.0.1" in file.read_bytes() for file in project.dataset.glob("*.*"))
    project.configure(annotator={"endpoint": vllm.url.removesuffix("/v1")}).run()
    assert project.computed == 0
