"""spconv: a sparse convolution, beside torch's dense one on the CPU."""

import spconv.pytorch as spconv
import torch

torch.manual_seed(0)
dense = (torch.randn(1, 6, 6, 6, 16) * (torch.rand(1, 6, 6, 6, 1) < 0.2)).contiguous()
layer = spconv.SubMConv3d(16, 16, 3, bias=False)
weights = layer.weight.detach().clone()
expected = torch.conv3d(dense.movedim(-1, 1), weights.movedim(-1, 1), padding=1).movedim(1, -1)[dense.any(-1)]

given = spconv.SparseConvTensor(dense[dense.any(-1)].cuda(), dense.any(-1).nonzero().int().cuda(), [6, 6, 6], 1)
result = layer.cuda()(given).features
torch.testing.assert_close(result.detach().cpu(), expected, rtol=1e-3, atol=1e-3)
print("a sparse convolution agrees with the CPU's dense one")
