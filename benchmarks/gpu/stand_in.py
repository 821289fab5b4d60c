"""A second device for machines with no GPU. It computes on the CPU, and is as strict as CUDA.

    with stand_in() as gpu:
        torch.ones(2).to(DEVICE) + torch.ones(2)   # raises RefusedByCuda
        print(gpu.read_backs)

Inside the block, safebench's `cuda` means this device. It refuses mixed devices and whatever the
fused Adam kernel refuses.
`python -m benchmarks.gpu.stand_in MODULE ARGUMENT...` runs a module and its workers on it.
"""

import os
import runpy
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("meta")
PYTHON = [sys.executable, "-u", "-W", "ignore:for ", "-m", "benchmarks.gpu.stand_in"]
"""Takes the place of `python -m`. The warning is about loading weights onto a meta device."""
aten = torch.ops.aten
_MAY_MIX = (aten.copy_.default,)
_INDEXING = (aten.index.Tensor, aten.index_put_.default, aten._index_put_impl_.default)
_WAITS = (aten._local_scalar_dense.default, aten.nonzero.default, aten.equal.default)


class RefusedByCuda(AssertionError):
    pass


class _Remote(Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, local: Tensor) -> "_Remote":
        layout = {"strides": local.stride(), "storage_offset": local.storage_offset()}
        remote = cls._make_wrapper_subclass(
            cls, local.shape, dtype=local.dtype, device=DEVICE, **layout
        )
        remote.local = local
        return remote

    @classmethod
    def __torch_dispatch__(cls, *_: Any) -> None:
        raise RefusedByCuda("used outside stand_in()")


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _require_same_layout(lists: list[list[Tensor]]) -> None:
    """Torch's `check_fast_path_restrictions`, in ATen/native/ForeachUtils.h."""
    for alike in zip(*lists, strict=True):
        strides = {
            tuple(stride for stride, size in zip(t.stride(), t.shape, strict=True) if size != 1)
            for t in alike
        }
        is_dense = torch.ops.aten.is_non_overlapping_and_dense(alike[0].local)
        if len(strides) > 1 or not is_dense or {t.dtype for t in alike} != {lists[0][0].dtype}:
            raise RefusedByCuda("fused Adam needs one dtype, and dense tensors of equal strides")


class _Kernels(TorchDispatchMode):
    read_backs = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        tensors, asked = _tensors((args, kwargs)), kwargs.get("device")
        reads_remote = any(isinstance(tensor, _Remote) for tensor in tensors)
        if not reads_remote and asked != DEVICE:
            return func(*args, **kwargs)
        # As on CUDA, host scalars may join in, and so may host indices into a device tensor.
        checked = [args[0], *args[2:3]] if func in _INDEXING else tensors
        strays = [t for t in checked if not isinstance(t, _Remote) and t.dim()]
        if reads_remote and strays and func not in _MAY_MIX:
            raise RefusedByCuda(f"{func} got a CPU tensor of shape {tuple(strays[0].shape)}")
        if asked == DEVICE and kwargs.get("generator"):
            raise RefusedByCuda(f"{func} got a CPU generator")
        if func.overloadpacket is aten._fused_adam_:
            _require_same_layout(args[:4])
        to_host = asked not in (None, DEVICE) or (func in _MAY_MIX and type(args[0]) is not _Remote)
        masks = func in _INDEXING and any(i is not None and i.dtype == torch.bool for i in args[1])
        self.read_backs += to_host or masks or func in _WAITS
        local_args, local_kwargs = tree_map_only(_Remote, lambda t: t.local, (args, kwargs))
        local_kwargs |= {"device": "cpu"} if asked else {}
        out = func(*local_args, **local_kwargs)
        if to_host:
            return out
        return return_and_correct_aliasing(func, args, kwargs, tree_map_only(Tensor, _Remote, out))


class _Conversions(TorchFunctionMode):
    """What torch does outside its dispatcher."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in (torch.tensor, torch.as_tensor) and kwargs.get("device") == DEVICE:
            return func(*args, **kwargs | {"device": "cpu"}).to(DEVICE)
        if args and isinstance(args[0], _Remote):
            if func is Tensor.tolist or (func is Tensor.numpy and kwargs.get("force")):
                return func(args[0].detach().cpu())
            if func is Tensor.__deepcopy__:
                return torch.nn.Parameter(args[0].detach().clone(), args[0].requires_grad)
            if func == Tensor.data.__set__:
                args[0].local = args[1].local
        return func(*args, **kwargs)


@contextmanager
def stand_in() -> Iterator[_Kernels]:
    kernels = _Kernels()
    cuda = dict.fromkeys(("device", "synchronize"), lambda *_: nullcontext())
    cuda["get_device_name"] = lambda *_: "stand-in"
    patches = (
        patch.multiple(torch.cuda, **cuda),
        patch("safebench.training.device._gpu", lambda _: DEVICE),
        patch("safebench.harness.local.WORKER_COMMAND", [*PYTHON, "safebench.harness.worker"]),
        patch.dict(os.environ, CUDA_VISIBLE_DEVICES="0"),
    )
    with ExitStack() as stack:
        for context in (*patches, _Conversions(), kernels):
            stack.enter_context(context)
        yield kernels


if __name__ == "__main__":
    del sys.argv[0]
    with stand_in():
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
