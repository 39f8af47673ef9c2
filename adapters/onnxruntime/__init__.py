"""ONNX Runtime, on the CPU. It has no backward pass.

The bindings here build an op's own node. torch's bindings serve as well, through `torch.onnx.export`.
"""
