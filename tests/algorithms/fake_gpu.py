"""A second device for machines with none. It computes on the CPU, and is as strict as CUDA.

with fake_gpu() as gpu:
    torch.ones(2).to(DEVICE) + torch.ones(2)   # raises WrongDevice
    print(gpu.read_backs)
"""

from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("meta")
aten = torch.ops.aten
_MAY_MIX = (aten.copy_.default,)
_INDEXING = (aten.index.Tensor, aten.index_put_.default, aten._index_put_impl_.default)
_WAITS = (aten._local_scalar_dense.default, aten.nonzero.default, aten.equal.default)


class WrongDevice(AssertionError):
    pass


class _Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, local):
        layout = {"strides": local.stride(), "storage_offset": local.storage_offset()}
        remote = cls._make_wrapper_subclass(
            cls, local.shape, dtype=local.dtype, device=DEVICE, **layout
        )
        remote.local = local
        return remote

    @classmethod
    def __torch_dispatch__(cls, *_):
        raise WrongDevice("used outside fake_gpu()")


class _Kernels(TorchDispatchMode):
    read_backs = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        reads_remote = any(isinstance(tensor, _Remote) for tensor in tensors)
        asked = kwargs.get("device")
        if not reads_remote and asked != DEVICE:
            return func(*args, **kwargs)
        # As on CUDA, host scalars may join in, and so may host indices into a device tensor.
        checked = [args[0], *args[2:3]] if func in _INDEXING else tensors
        strays = [t for t in checked if not isinstance(t, _Remote) and t.dim()]
        if reads_remote and strays and func not in _MAY_MIX:
            raise WrongDevice(f"{func} got a CPU tensor of shape {tuple(strays[0].shape)}")
        if asked == DEVICE and kwargs.get("generator"):
            raise WrongDevice(f"{func} got a CPU generator")
        to_host = asked not in (None, DEVICE) or (func in _MAY_MIX and type(args[0]) is not _Remote)
        masks = func in _INDEXING and any(i is not None and i.dtype == torch.bool for i in args[1])
        self.read_backs += to_host or masks or func in _WAITS
        local_args, local_kwargs = tree_map_only(_Remote, lambda t: t.local, (args, kwargs))
        out = func(*local_args, **local_kwargs | ({"device": "cpu"} if asked else {}))
        if to_host:
            return out
        remote = tree_map_only(torch.Tensor, _Remote, out)
        return return_and_correct_aliasing(func, args, kwargs, remote)


class _Conversions(TorchFunctionMode):
    """What torch does outside its dispatcher."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func in (torch.tensor, torch.as_tensor) and kwargs.get("device") == DEVICE:
            return func(*args, **kwargs | {"device": "cpu"}).to(DEVICE)
        if args and isinstance(args[0], _Remote):
            if func is torch.Tensor.tolist or (func is torch.Tensor.numpy and kwargs.get("force")):
                return func(args[0].detach().cpu())
            if func is torch.Tensor.__deepcopy__:
                return torch.nn.Parameter(args[0].detach().clone(), args[0].requires_grad)
        return func(*args, **kwargs)


@contextmanager
def fake_gpu():
    with _Conversions(), _Kernels() as kernels:
        yield kernels
