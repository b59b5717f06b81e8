"""Runs in torch's environment: a few small samples of each operator and dtype, on the card and on the CPU.

Each case is a line of the log, written before it starts and again with its verdicts, so a run goes on where one ended.
"""

import itertools
import json
import sys
import warnings
from pathlib import Path

import torch
from torch.testing._comparison import default_tolerances
from torch.utils._pytree import tree_flatten, tree_map

MOST_ELEMENTS, CANDIDATES = 700, 12
CROSS_DEVICE = 1e-3  # the tolerance of torch's test_compare_cpu
NARROW = {torch.float16: torch.float32, torch.bfloat16: torch.float32, torch.complex32: torch.complex64}
SPOILT = 75  # the exit code that asks for a fresh process


def tensors(tree):
    tree = list(tree) if isinstance(tree, tuple) else tree
    return [each for each in tree_flatten(tree)[0] if isinstance(each, torch.Tensor)]


def size(sample):
    return sum(each.numel() for each in tensors([sample.input, sample.args, sample.kwargs]))


def chosen(op, dtype):
    """The largest small sample; and one with other arguments, with gaps between its elements."""
    torch.manual_seed(0)
    backward = dtype in op.supported_backward_dtypes("cuda") and (dtype.is_floating_point or dtype.is_complex)
    backward &= op.supports_autograd
    found = list(itertools.islice(op.sample_inputs("cpu", dtype, requires_grad=backward), CANDIDATES))
    small = sorted((each for each in found if size(each) <= MOST_ELEMENTS), key=size, reverse=True)
    small = small or sorted(found, key=size)[:1]

    def form(sample):
        return [getattr(each, "ndim", None) for each in sample.args], sorted(sample.kwargs)

    other = next((each for each in small if size(each) > 1 and form(each) != form(small[0])), None)
    return [(small[0], ""), (other or small[len(small) // 2], "gaps")]


def varied(op, dtype):
    """An elementwise operator has other kernels for odd addresses, for a result that is cast, and for a scalar."""
    torch.manual_seed(0)
    found = itertools.islice(op.sample_inputs("cpu", dtype), CANDIDATES)
    alike = (each for each in found if len({part.shape for part in tensors([each.input, each.args])}) == 1)
    sample = max((each for each in alike if size(each) <= MOST_ELEMENTS), key=size)
    ways = ["shifted"] + ["cast", "cast gaps"] * op.supports_out
    return [(sample, way) for way in ways + ["scalar", "scalar shifted", "scalar gaps"] * bool(tensors(sample.args))]


def moved(value, device, way, widen):
    if isinstance(value, torch.device) or (isinstance(value, str) and value == "cpu"):
        return device
    if isinstance(value, torch.dtype) and widen:
        return NARROW.get(value, value)
    if not isinstance(value, torch.Tensor):
        return value
    copy = value.detach().to(NARROW.get(value.dtype, value.dtype) if widen else value.dtype)
    if "gaps" in way and copy.layout == torch.strided and copy.numel() > 1:  # laid out on the CPU, to launch nothing
        copy = torch.stack([copy, copy], -1).to(device)[..., 1]
    elif "shifted" in way:
        copy = torch.cat([copy.flatten()[:1], copy.flatten()]).to(device)[1:].view(copy.shape)
    else:
        copy = copy.to(device, copy=True)
    return copy.requires_grad_(value.requires_grad)


def evaluate(op, sample, device, way, widen=False):
    """The results, and the gradients."""
    given = tree_map(lambda each: moved(each, device, way, widen), [sample.input, sample.args, sample.kwargs])
    if "scalar" in way:
        given[1] = [sample.args[0].flatten()[0].item()]
    if "cast" in way:
        wide = torch.complex128 if sample.input.is_complex() else torch.float64
        given[2]["out"] = torch.empty(sample.input.shape, dtype=wide, device=device)
    torch.manual_seed(1)
    results = op(given[0], *given[1], **given[2])
    outputs = [each for each in tensors(sample.output_process_fn_grad(results)) if each.requires_grad]
    inputs, gradients = [each for each in tensors(given) if each.requires_grad], []
    if outputs and inputs and all(each.layout == torch.strided for each in outputs):
        weights = [(torch.arange(each.numel()) % 5 / 4 - 0.25).view(each.shape).to(each.dtype) for each in outputs]
        weights = [weight.to(each.device) for weight, each in zip(weights, outputs, strict=True)]
        gradients = tensors(torch.autograd.grad(outputs, inputs, weights, allow_unused=True))
    return [each.detach().cpu() for each in tensors(results) + gradients], bool(gradients)


def tolerances(op, dtype):
    """torch's default for the dtype, or the widest that any of the operator's own tests is given."""
    relative, absolute = default_tolerances(dtype)
    for info in op.decorators:
        for decorator in getattr(info, "decorators", [info]):
            own = getattr(decorator, "d", {}).get(dtype)
            if own is not None:
                relative = max(relative, getattr(own, "rtol", 0))
                absolute = max(absolute, getattr(own, "atol", own))
    return relative, absolute


def agrees(op, dtype, ours, references, least):
    def close(a, b):
        relative, absolute = tolerances(op, a.dtype)
        if a.is_floating_point() or a.is_complex():
            relative, absolute = map(max, (relative, absolute), tolerances(op, dtype), (least, least))
        a, b = (each.to_dense().to(NARROW.get(a.dtype, a.dtype)) for each in (a, b.to(a.dtype)))
        return a.shape == b.shape and bool(torch.isclose(a, b, relative, absolute, equal_nan=True).all())

    return any(len(ours) == len(theirs) and all(map(close, ours, theirs)) for theirs in references)


def distance(ours, theirs):
    """The largest error, as a part of its tensor's largest element."""
    if [each.shape for each in ours] != [each.shape for each in theirs]:
        return float("inf")
    wide = ([each.to_dense().to(torch.complex128) for each in side if each.numel()] for side in (ours, theirs))
    pairs = zip(*wide, strict=True)
    errors = [((a - b).abs() / b.abs().nan_to_num(0, 0).max())[~torch.isclose(a, b, 0, 0, True)] for a, b in pairs]
    return max(float(each.nan_to_num(float("inf")).max()) for each in errors if each.numel())


def is_comparable(op):
    """torch marks those that are random, or leave their result unset or its order open."""
    marks = [each for each in op.decorators if getattr(each, "test_name", None) == "test_compare_cpu"]
    return not marks


def judge(op, dtype, sample, way):
    try:
        ours, has_gradients = evaluate(op, sample, "cuda", way)
    except Exception as error:
        return {"verdict": "failed", "way": way, "error": str(error).strip().partition("\n")[0][:160]}
    references = []
    for widen in (False, True)[: 1 + (dtype in NARROW)] if is_comparable(op) else ():
        try:
            references.append(evaluate(op, sample, "cpu", way, widen)[0])
        except Exception:  # the CPU lacks many operators for narrow floats
            continue
    verdict = "no reference"
    if references:
        levels = (("close", 0), ("within 1e-3", CROSS_DEVICE))
        verdict = next((name for name, least in levels if agrees(op, dtype, ours, references, least)), "differs")
    found = {"verdict": verdict, "way": way, "backward": has_gradients}
    return found | ({"distance": min(distance(ours, each) for each in references)} if verdict == "differs" else {})


def cases(only):
    """Each one's name, operator and dtype, and what gives its samples."""
    from torch.testing._internal.common_methods_invocations import BinaryUfuncInfo, UnaryUfuncInfo, op_db

    for op in op_db:
        name = ".".join(filter(None, [op.name, op.variant_test_name]))
        for dtype in sorted(op.supported_dtypes("cuda"), key=str) if not only or name in only else ():
            case = f"{name} {str(dtype).removeprefix('torch.')}"
            yield case, op, dtype, chosen
            if isinstance(op, BinaryUfuncInfo | UnaryUfuncInfo):
                yield f"{case} varied", op, dtype, varied


def main(log_path, only):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.backends.cudnn.enabled = False
    begun = {json.loads(line)["case"] for line in log_path.read_text().splitlines()}
    with log_path.open("a", buffering=1) as log:
        for case, op, dtype, choose in (each for each in cases(only) if each[0] not in begun):
            print(json.dumps({"case": case}), file=log)
            try:
                samples = choose(op, dtype)
            except Exception:  # the CPU cannot make them
                samples = []
            print(json.dumps({"case": case, "samples": [judge(op, dtype, *each) for each in samples]}), file=log)
            try:
                torch.cuda.synchronize()
            except RuntimeError:
                sys.exit(SPOILT)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
