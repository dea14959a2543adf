"""A healthy backend whose padded 3x3 Conv is Winograd's F(4x4, 3x3) in float32, as cuDNN may choose."""

import numpy as np
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

POINTS = np.array([0, 1, -1, 2, -2])


def vandermonde(columns):
    """Evaluate a polynomial at the five points and at infinity."""
    return np.vstack([np.vander(POINTS, columns, increasing=True), np.eye(columns)[-1]])


DATA = np.linalg.inv(vandermonde(6)).T.astype(np.float32)
KERNEL = vandermonde(3).astype(np.float32)
RESULT = vandermonde(4).T.astype(np.float32)


class Conv(OpRun):
    def _run(self, x, w, **attributes):
        padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
        tiles = np.lib.stride_tricks.sliding_window_view(padded, (6, 6), (2, 3))[:, :, ::4, ::4]
        products = np.einsum("nchwij,kcij->nkhwij", DATA @ tiles @ DATA.T, KERNEL @ w @ KERNEL.T)
        return ((RESULT @ products @ RESULT.T).transpose(0, 1, 2, 4, 3, 5).reshape(len(x), len(w), *x.shape[2:]),)


class Prepared:
    def __init__(self, model):
        self._evaluator = ReferenceEvaluator(model, new_ops=[Conv])

    def run(self, inputs):
        return self._evaluator.run(None, dict(zip(self._evaluator.input_names, inputs, strict=True)))


prepare = Prepared
