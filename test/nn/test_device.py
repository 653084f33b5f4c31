import torch

from stpt.nn.device import onednn_matmuls


def test_the_fastest_products_are_still_float32():
    left, right = torch.randn(700, 256), torch.randn(256, 2048)
    before = torch.backends.mkldnn.matmul.fp32_precision
    with onednn_matmuls(torch.device("cpu"), 256):
        product = left @ right
    assert torch.backends.mkldnn.matmul.fp32_precision == before
    # bf16 would be out by 0.1.
    assert (product - left.double() @ right.double()).abs().max() < 1e-3
