"""The samples' models, each with its inputs."""

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

Built = tuple[onnx.ModelProto, dict[str, np.ndarray]]


def nearest_resize() -> Built:
    graph = """
        upsampler (float[batch,3,26,26] image) => (float[batch,3,64,64] output) <int64[2] size = {64, 64}> {
            [features] maps = Conv<pads = [1, 1, 1, 1]>(image, kernels)
            [squash] squashed = Tanh(maps)
            [upsample] large = Resize<mode = "nearest", nearest_mode = "floor", axes = [2, 3],
                coordinate_transformation_mode = "asymmetric">(squashed, , , size)
            [mix] mixed = Conv(large, mixer)
            [activate] output = Sigmoid(mixed)
        }
    """
    return _model(graph, 18, kernels=(4, 3, 3, 3), mixer=(3, 4, 1, 1)), {"image": _ripples(2, 26, 26)}


def constant_resize() -> Built:
    graph = """
        projector (float[1,1,1,1,4] x) => (float[1,1,511,1,3] output) <int64[5] sizes = {1, 1, 511, 1, 3}> {
            [project] projected = MatMul(x, matrix)
            [shift] shifted = Add(projected, bias)
            [stretch] stretched = Resize<mode = "linear",
                coordinate_transformation_mode = "half_pixel">(shifted, , , sizes)
            [activate] output = Tanh(stretched)
        }
    """
    x = np.array([0.9, -1.3, 0.4, 2.1], np.float32).reshape(1, 1, 1, 1, 4)
    return _model(graph, 14, matrix=(4, 1), bias=(1,)), {"x": x}


def aligned_resize() -> Built:
    graph = """
        segmenter (float[batch,3,224,224] image) => (float[batch,2,448,448] output)
        <float[0] roi = {}, float[4] scales = {1, 1, 2, 2}> {
            [features] maps = Conv<pads = [1, 1, 1, 1]>(image, kernels)
            [upsample] large = Resize<mode = "linear",
                coordinate_transformation_mode = "align_corners">(maps, roi, scales)
            [classify] output = Sigmoid(large)
        }
    """
    return _model(graph, 11, kernels=(2, 3, 3, 3)), {"image": _ripples(2, 224, 224)}


def trilinear_resize() -> Built:
    graph = """
        volume (float[1,8,20,128,128] x) => (float[1,8,512,512] output)
        <float[0] roi = {}, float[5] scales = {1, 1, 4, 4, 4}> {
            active = Relu(x)
            large = Resize<mode = "linear">(active, roi, scales)
            output = ReduceMax<axes = [2], keepdims = 0>(large)
        }
    """
    return _model(graph, 11), {"x": np.random.default_rng(0).standard_normal((1, 8, 20, 128, 128), np.float32)}


def frozen_scales() -> Built:
    graph = """
        unet (float[1,3,height,width] image) => (float[1,7,height,width] output)
        <float[0] roi = {}, float[4] scales = {1, 1, 2, 2}> {
            [down] small = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(image, kernels)
            [up] large = Resize<mode = "nearest">(small, roi, scales)
            [activate] active = Relu(large)
            [skip] output = Concat<axis = 1>(image, active)
        }
    """
    return _model(graph, 11, kernels=(4, 3, 3, 3)), {"image": _ripples(1, 64, 64)}


def detector_head() -> Built:
    graph = """
        detector (float[1,3,32,32] image) => (int64[found,3] selected, float[1,3072,4] boxes)
        <int64[5] anchors = {1, 3, 5, 32, 32}, int64[3] rows = {1, 3072, 5}, int64[2] parts = {4, 1},
         int64[3] by_class = {1, 1, 3072}, int64[1] most = {20}, float[1] overlap = {0.5}> {
            [head] maps = Conv<pads = [1, 1, 1, 1]>(image, kernels)
            [by_anchor] grouped = Reshape(maps, anchors)
            [channels_last] moved = Transpose<perm = [0, 3, 4, 1, 2]>(grouped)
            [flatten] flat = Reshape(moved, rows)
            [activate] active = Sigmoid(flat)
            [split] boxes, confidence = Split<axis = 2>(active, parts)
            [as_scores] scores = Reshape(confidence, by_class)
            [suppress] selected = NonMaxSuppression<center_point_box = 1>(boxes, scores, most, overlap)
        }
    """
    return _model(graph, 13, kernels=(15, 3, 3, 3)), {"image": _ripples(1, 32, 32)}


def padded_conv() -> Built:
    front = """<int64[8] pads = {0, 0, 4, 4, 0, 0, 4, 4}> {
        [squash] squashed = Tanh(image)
        [mirror] padded = Pad<mode = "reflect">(squashed, pads)
        [features] maps = Conv<dilations = [1, 1], group = 1, kernel_shape = [9, 9], pads = [0, 0, 0, 0],
            strides = [1, 1]>(padded, kernels)
    """
    return _stylizer(front), {"image": _ripples(1, 40, 40)}


def padded_conv_slimmed() -> onnx.ModelProto:
    """The nodes and weights that onnxslim 0.1.34 makes of `padded_conv`."""
    front = """{
        [squash] squashed = Tanh(image)
        [features] maps = Conv<dilations = [1, 1], group = 1, kernel_shape = [9, 9], pads = [4, 4, 4, 4],
            strides = [1, 1]>(squashed, kernels)
    """
    return _stylizer(front)


def _stylizer(front: str) -> onnx.ModelProto:
    graph = f"""
        stylizer (float[1,3,40,40] image) => (float[1,3,40,40] output) {front}
            [activate] active = Relu(maps)
            [mix] mixed = Conv(active, mixer)
            [colour] output = Sigmoid(mixed)
        }}
    """
    return _model(graph, 17, kernels=(4, 3, 9, 9), mixer=(3, 4, 1, 1))


def rms_norm() -> Built:
    # As in T5, a few channels of a few tokens are far larger than the rest. Their squares pass 65504.
    hidden = 30 * np.random.default_rng(1).standard_normal((1, 32, 48), np.float32)
    hidden[0, [0, 11, 12, 25], 7], hidden[0, [0, 19, 25], 30] = 420, -380
    return _encoder("hidden", "output"), {"hidden": hidden}


def rms_norm_halved() -> onnx.ModelProto:
    """The nodes and weights that ONNX Runtime's float16 converter makes of `rms_norm`. A test holds it to that."""
    casts = """
        [graph_input_cast0] graph_input_cast_0 = Cast<to = 10>(hidden)
        [graph_output_cast0] output = Cast<to = 1>(graph_output_cast_0)
    """
    model = _encoder("graph_input_cast_0", "graph_output_cast_0", casts)
    for weight in model.graph.initializer:
        weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight).astype(np.float16), weight.name))
    return model


def _encoder(source: str, result: str, casts: str = "") -> onnx.ModelProto:
    graph = f"""
        encoder (float[1,32,48] hidden) => (float[1,32,48] output) <float two = {{2}}, float epsilon = {{1e-6}}> {{
            [widen] wide = MatMul({source}, wi)
            [activate] active = Relu(wide)
            [narrow] update = MatMul(active, wo)
            [residual] stream = Add({source}, update)
            [square] squares = Pow(stream, two)
            [mean] variance = ReduceMean<axes = [-1]>(squares)
            [stabilise] positive = Add(variance, epsilon)
            [root] size = Sqrt(positive)
            [normalise] normal = Div(stream, size)
            [scale] {result} = Mul(gain, normal)
            {casts}
        }}
    """
    return _model(graph, 17, wi=(48, 96), wo=(96, 48), gain=(48,))


def _model(graph: str, opset: int, **weights: tuple[int, ...]) -> onnx.ModelProto:
    """Parse the graph, and give it seeded weights of these shapes."""
    # Left to its default, the IR version would be too new for ONNX Runtime.
    model = onnx.parser.parse_model(f'<ir_version: {6 if opset <= 11 else 8}, opset_import: ["" : {opset}]> {graph}')
    rng = np.random.default_rng(0)
    for name, shape in weights.items():
        values = rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
        model.graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
    return model


def _ripples(batch: int, height: int, width: int) -> np.ndarray:
    """Return three-channel pictures of rings, on which a shifted pixel is easy to see."""
    y, x = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    rings = [np.cos(9 * np.hypot(x - 0.3 * np.cos(turn), y - 0.3 * np.sin(turn))) for turn in range(3 * batch)]
    return np.array(rings, np.float32).reshape(batch, 3, height, width)
