"""An encoder exported to ONNX Runtime and OpenVINO, in floating point and in their own int8. For CPUs."""

import logging
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer
from workloads import Workload

from cefrflow.engine import cpu

Feed = dict[str, np.ndarray]
Session = Callable[[list[Feed]], list[np.ndarray]]  # padded batches to their pooled states


def exported(work: Workload) -> Iterator[tuple[str, Callable[[int, list[str]], torch.Tensor]]]:
    """Each installed runtime's name, and a function from a batch size and texts to pooled states."""
    if not find_spec("onnxruntime"):
        return
    tokenizer, path = AutoTokenizer.from_pretrained(work.base), Path(work.scratch, "encoder.onnx")
    _export(work, tokenizer, path)

    def feeds(size: int, texts: list[str]) -> tuple[list[Feed], np.ndarray]:
        ids = tokenizer(texts, truncation=True, max_length=work.max_tokens).input_ids
        order = np.argsort([len(text) for text in ids])
        parts = ([ids[row] for row in order[start : start + size]] for start in range(0, len(order), size))
        padded = (tokenizer.pad({"input_ids": part}, return_tensors="np") for part in parts)
        return [{"ids": batch.input_ids, "mask": batch.attention_mask} for batch in padded], order

    def pool(session: Session, size: int, texts: list[str]) -> torch.Tensor:
        batches, order = feeds(size, texts)
        return torch.from_numpy(np.concatenate(session(batches))[np.argsort(order)])

    for name, session in (*_onnx_runtime(path), *_openvino(path, feeds(4, work.texts[:128])[0])):
        yield name, partial(pool, session)


def _export(work: Workload, tokenizer: AutoTokenizer, path: Path) -> None:
    class Pooled(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = AutoModel.from_pretrained(work.base, dtype=torch.float32, num_hidden_layers=work.blocks)

        def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
            states = self.model(input_ids=ids, attention_mask=mask).last_hidden_state
            return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)

    example = tokenizer(["a", "a longer one"], padding=True, return_tensors="pt")
    axes = {name: {0: "texts", 1: "tokens"} for name in ("ids", "mask")}
    with warnings.catch_warnings(action="ignore"):
        inputs = example.input_ids, example.attention_mask
        torch.onnx.export(Pooled().eval(), inputs, path, dynamo=False, input_names=list(axes), dynamic_axes=axes)


def _onnx_runtime(path: Path) -> Iterator[tuple[str, Session]]:
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    onnxruntime.disable_telemetry_events()
    options, in_int8 = onnxruntime.SessionOptions(), path.with_name("int8.onnx")
    options.intra_op_num_threads = torch.get_num_threads()
    logging.disable(logging.WARNING)
    quantize_dynamic(path, in_int8, op_types_to_quantize=["MatMul"], per_channel=True)
    logging.disable(logging.NOTSET)
    for name, file in {"ONNX Runtime fp32": path, "ONNX Runtime int8": in_int8}.items():
        session = onnxruntime.InferenceSession(file, options)
        yield name, lambda feeds, session=session: [session.run(None, feed)[0] for feed in feeds]


def _openvino(path: Path, calibration: list[Feed]) -> Iterator[tuple[str, Session]]:
    """With a stream of batches for each core, in the type that it chooses for this CPU."""
    if not find_spec("openvino"):
        return
    import openvino

    core = openvino.Core()
    models = {"OpenVINO": core.read_model(path)}
    if find_spec("nncf"):
        import nncf

        nncf.set_log_level(logging.ERROR)
        kind = nncf.ModelType.TRANSFORMER
        models["OpenVINO int8"] = nncf.quantize(core.read_model(path), nncf.Dataset(calibration), model_type=kind)

    def run(compiled: openvino.CompiledModel, feeds: list[Feed]) -> list[np.ndarray]:
        queue, found = openvino.AsyncInferQueue(compiled), {}
        queue.set_callback(lambda request, place: found.update({place: request.get_output_tensor(0).data.copy()}))
        for place, feed in enumerate(feeds):
            queue.start_async(feed, place)
        queue.wait_all()
        return [found[place] for place in range(len(feeds))]

    streams = {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": torch.get_num_threads()}
    streams |= {} if cpu.has_bf16() else {"INFERENCE_PRECISION_HINT": "f32"}  # it overlooks ONEDNN_MAX_CPU_ISA here
    for name, model in models.items():
        compiled = core.compile_model(model, "CPU", streams)
        yield f"{name} ({compiled.get_property('INFERENCE_PRECISION_HINT').get_type_name()})", partial(run, compiled)
