"""A CUDA device made of CPU tensors, so that the CUDA branches run where there is none.

It shows a misplaced tensor, a wait for the device, and a kernel call that breaks its documented rules. It says nothing
of speed, and its attention kernels are written from their documentation.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import torch
import torch.utils.checkpoint
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from cefrflow.engine import gpu_attention, streams

DEVICE = torch.device("cuda", 0)
aten = torch.ops.aten
_WAITING = {"item", "_local_scalar_dense", "is_nonzero", "nonzero", "_unique2", "equal"}


def _is(tensor, where):
    return getattr(tensor.untyped_storage(), "pretends", None) == where


def _marked(tensor, where="device"):
    tensor.untyped_storage().pretends = where
    return tensor


def _tensors(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


class PretendGpu:
    def __init__(self, monkeypatch):
        self.free_bytes, self.capability = 80 << 30, (9, 0)
        self.waits, self.kernels = [], []
        self.flash, self.flex = flash_attention, flex_attention
        self._local = threading.local()
        gpu, autocast, autocast_is_on = self, torch.autocast, torch.is_autocast_enabled

        class Threads(ThreadPoolExecutor):
            def submit(self, work, *arguments):
                return super().submit(gpu.pretending()(work), *arguments)

        event = SimpleNamespace(synchronize=lambda: None)
        for name, value in {
            "is_available": lambda: True,
            "init": lambda: None,
            "device_count": lambda: 1,
            "get_arch_list": lambda: ["sm_75", "sm_90", "sm_120", "compute_120"],
            "get_device_capability": lambda _device=None: self.capability,
            "mem_get_info": lambda _device=None: (self.free_bytes, 80 << 30),
            "current_stream": lambda _device=None: SimpleNamespace(record_event=lambda: event),
            "is_current_stream_capturing": lambda: False,
        }.items():
            monkeypatch.setattr(torch.cuda, name, value)
        monkeypatch.setattr(torch.accelerator, "current_stream", lambda: SimpleNamespace(is_capturing=lambda: False))
        monkeypatch.setattr(torch.version, "cuda", "13.0")
        monkeypatch.setattr(
            torch, "autocast", lambda _=None, *more, device_type=None, **named: autocast("cpu", *more, **named)
        )
        monkeypatch.setattr(torch, "is_autocast_enabled", lambda _device=None: autocast_is_on("cpu"))
        monkeypatch.setattr(streams, "ThreadPoolExecutor", Threads)
        monkeypatch.setattr(gpu_attention, "flex_kernel", lambda: self._flex)
        monkeypatch.setattr(torch.utils.checkpoint, "_infer_device_type", lambda *_: "cpu")
        # torch's own code asks its C++ side for these tensors' devices.
        for owner, name in ((torch.nn.utils, "clip_grad_norm_"), (torch.optim.AdamW, "step"), (Tensor, "backward")):
            monkeypatch.setattr(owner, name, self._unchecked()(getattr(owner, name)))

    @contextmanager
    def pretending(self):
        with _Placing(self), _Checking(self):
            yield

    @property
    def is_checking(self):
        return not getattr(self._local, "unchecked", False)

    @contextmanager
    def _unchecked(self):
        before, self._local.unchecked = not self.is_checking, True
        try:
            yield
        finally:
            self._local.unchecked = before

    def _flex(self, *arguments, **named):
        self.kernels.append("flex")
        assert all(_is(tensor, "device") for tensor in arguments[:3])
        with self._unchecked():
            return self.flex(*arguments, **named)


class _Placing(TorchFunctionMode):
    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(func, "__name__", "")
        if not self.gpu.is_checking:
            return func(*args, **kwargs)
        if name == "__get__" and func.__self__.__name__ == "device" and _is(args[0], "device"):
            return DEVICE
        if name in ("to", "cpu"):
            device, dtype, *_ = torch._C._nn._parse_to(
                *args[1:], **{key: kwargs[key] for key in kwargs.keys() - {"copy"}}
            )
            target = torch.device("cpu") if name == "cpu" else device
            if target and (target.type == "cuda") != _is(args[0], "device"):
                return self._moved(args[0], target, dtype, kwargs.get("non_blocking"))
            return args[0].to(dtype or args[0].dtype, copy=kwargs.get("copy", False))
        if name == "pin_memory":
            return _marked(args[0].clone(), "pinned")
        if name in ("numpy", "__array__") and _is(args[0], "device"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if kwargs.get("device") is not None and torch.device(kwargs["device"]).type == "cuda":
            return _marked(func(*args, **kwargs | {"device": "cpu"}).clone())
        return func(*args, **kwargs)

    def _moved(self, tensor, target, dtype, non_blocking):
        if not non_blocking or (target.type == "cuda" and not _is(tensor, "pinned")):
            self.gpu.waits.append(f"a copy to {target.type}")
        return _marked(tensor.to(dtype or tensor.dtype, copy=True), "device" if target.type == "cuda" else "host")


class _Checking(TorchDispatchMode):
    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        given = _tensors(args, kwargs)
        if not any(_is(tensor, "device") for tensor in given):
            return func(*args, **kwargs)
        if self.gpu.is_checking:
            if name != "copy_" and any(tensor.ndim and not _is(tensor, "device") for tensor in given):
                raise RuntimeError(f"{func} expected all tensors to be on the same device")
            if func.namespace != "aten" or (name == "layer_norm" and len({tensor.dtype for tensor in given}) > 1):
                raise NotImplementedError(f"{func} has no CUDA kernel for these")
            self.gpu.waits += [name] * (name in _WAITING)
        if name == "_flash_attention_forward":
            self.gpu.kernels.append("flash")
            return [_marked(self.gpu.flash(*args, **kwargs))] * 5
        output = func(*args, **kwargs)
        for tensor in _tensors(output):
            if not any(tensor.untyped_storage() is each.untyped_storage() for each in given):
                _marked(tensor)
        return output


def _attended(query, key, value, visible, score_of):
    """Heads x tokens x width."""
    key, value = (states.float().repeat_interleave(len(query) // len(key), 0) for states in (key, value))
    return (score_of(query.float() @ key.mT).masked_fill(~visible, -torch.inf).softmax(-1) @ value).to(query.dtype)


def flash_attention(
    query, key, value, query_edges, key_edges, most_queries, most_keys, _dropout, causal, _debug, **named
):
    assert {query.dtype, key.dtype, value.dtype} == {torch.bfloat16}
    assert {query_edges.dtype, key_edges.dtype} == {torch.int32}
    assert {query.stride(2), key.stride(2), value.stride(2)} == {1}
    queries, keys = query_edges.diff().tolist(), key_edges.diff().tolist()
    assert (max(queries), max(keys)) == (most_queries, most_keys)
    outputs = []
    for parts in zip(query.split(queries), key.split(keys), value.split(keys), strict=True):
        behind = torch.arange(len(parts[1]))[-len(parts[0]) :, None] - torch.arange(len(parts[1]))
        visible = ((behind >= 0) | (not causal)) & (behind <= named.get("window_size_left", most_keys))
        heads_first = (part.transpose(0, 1) for part in parts)
        outputs.append(_attended(*heads_first, visible, lambda scores: scores * named["scale"]).transpose(0, 1))
    return torch.cat(outputs)


def flex_attention(query, key, value, score_mod, block_mask, scale, enable_gqa):
    """Like the compiled kernel, it skips the tiles that the mask does not list."""
    places, tile = torch.arange(query.shape[2]), block_mask.BLOCK_SIZE[0]
    counts, tiles = block_mask.kv_num_blocks[0, 0], block_mask.kv_indices[0, 0].long()
    listed = torch.zeros_like(tiles).bool().scatter(1, tiles, torch.arange(len(tiles)) < counts[:, None])
    visible = listed[places // tile][:, places // tile] & block_mask.mask_mod(0, 0, places[:, None], places)
    assert enable_gqa
    return _attended(query[0], key[0], value[0], visible, lambda scores: score_mod(scores * scale, 0, 0, 0, 0))[None]
