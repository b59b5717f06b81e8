"""bitsandbytes: quantising to 8 and 4 bits, a 4-bit layer, and 8-bit Adam beside torch's own on the CPU."""

import bitsandbytes as bnb
import torch

torch.manual_seed(0)
weights, x = torch.randn(64, 128), torch.randn(1, 128)


def error(ours, theirs):
    return float((ours.detach().cpu().float() - theirs).norm() / theirs.norm())


assert error(bnb.functional.dequantize_blockwise(*bnb.functional.quantize_blockwise(weights.cuda())), weights) < 0.02
packed, state = bnb.functional.quantize_4bit(weights.half().cuda(), quant_type="nf4")
restored = bnb.functional.dequantize_4bit(packed, state, quant_type="nf4").cpu().float()
assert error(restored, weights) < 0.1
assert error(bnb.matmul_4bit(x.half().cuda(), packed.t(), quant_state=state), x @ restored.T) < 0.01

steps = []
for device, kind in (("cuda", bnb.optim.Adam8bit), ("cpu", torch.optim.Adam)):
    parameter = weights.to(device, copy=True).requires_grad_()
    optimiser = kind([parameter], lr=0.01)
    for _ in range(3):
        parameter.grad = parameter.detach() + 1
        optimiser.step()
    steps.append(parameter.detach().cpu() - weights)
assert error(*steps) < 0.05
print("quantising, a 4-bit product and 8-bit Adam agree with the CPU, within their precision")
