"""torchvision's own operators, forward and backward, beside its code for the CPU."""

import torch
from torchvision import ops

torch.manual_seed(0)
torch.backends.cudnn.enabled = False
corners = torch.rand(40, 2) * 6
boxes, scores = torch.cat([corners, corners + 2 + torch.rand(40, 2) * 3], 1), torch.rand(40)
assert ops.nms(boxes.cuda(), scores.cuda(), 0.3).tolist() == ops.nms(boxes, scores, 0.3).tolist()

image, offsets, weights = torch.randn(1, 4, 12, 12), torch.randn(1, 18, 10, 10), torch.randn(2, 4, 3, 3)
calls = [(pool, [image], [boxes[:5]]) for pool in (ops.roi_align, ops.roi_pool, ops.ps_roi_align, ops.ps_roi_pool)]
for function, tensors, regions in [*calls, (ops.deform_conv2d, [image, offsets, weights], [])]:
    results = []
    for device in ("cuda", "cpu"):
        inputs = [each.to(device, copy=True).requires_grad_() for each in tensors]
        result = function(*inputs, [regions[0].to(device)], 2) if regions else function(*inputs)
        results.append([each.cpu() for each in (result, *torch.autograd.grad(result.square().sum(), inputs))])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)
print("nms, four kinds of pooling and a deformable convolution agree with the CPU")
