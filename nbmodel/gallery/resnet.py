"""ResNet-18 with trained weights from Hugging Face, built without torch."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np

from nbmodel.gallery.net import Net
from nbmodel.graph import NbmodelError
from nbmodel.model import Model

WEIGHTS = ("timm/resnet18.a1_in1k", "model.safetensors")
CLASS_NAMES = ("microsoft/resnet-50", "config.json")


def resnet18() -> Model:
    """An ImageNet classifier for any number of 224×224 photos. The first call downloads 47 MB."""
    from safetensors.numpy import load_file

    net = _ResNet(load_file(_download(*WEIGHTS)))
    x = net.layer("Relu", "relu", net.unit("conv1", "bn1", "photo", stride=2))
    x = net.pool("MaxPool", "maxpool", x, 3, 2, 1)
    for stage in (1, 2, 3, 4):
        x = net.block(f"layer{stage}.0", x, stride=1 if stage == 1 else 2)
        x = net.block(f"layer{stage}.1", x, stride=1)
    x = net.layer("Flatten", "flatten", net.layer("GlobalAveragePool", "global_pool", x))
    logits = net.layer("Gemm", "fc", x, *(net.weight(k, net.trained[k]) for k in ("fc.weight", "fc.bias")), transB=1)
    names = json.loads(_download(*CLASS_NAMES).read_bytes())["id2label"]
    labels = [names[str(number)].split(",")[0] for number in range(len(names))]
    return net.model(logits, ("batch", len(labels)), {"labels": json.dumps(labels), "nbmodel.preprocess": "imagenet"})


class _ResNet(Net):
    def __init__(self, trained: dict[str, np.ndarray]) -> None:
        super().__init__("resnet18", "photo", ("batch", 3, 224, 224))
        self.trained = trained

    def unit(self, conv: str, norm: str, x: str, stride: int = 1) -> str:
        statistics = (self.trained[f"{norm}.{part}"] for part in ("weight", "bias", "running_mean", "running_var"))
        return self.batch_norm(norm, self.conv(conv, x, self.trained[f"{conv}.weight"], stride), *statistics)

    def block(self, name: str, x: str, stride: int) -> str:
        y = self.layer("Relu", f"{name}.relu1", self.unit(f"{name}.conv1", f"{name}.bn1", x, stride))
        y = self.unit(f"{name}.conv2", f"{name}.bn2", y)
        if stride > 1:
            x = self.unit(f"{name}.downsample.0", f"{name}.downsample.1", x, stride)
        return self.layer("Relu", f"{name}.relu2", self.layer("Add", f"{name}.add", y, x))


def _download(repository: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, file))
    except OSError as error:
        raise NbmodelError(
            f"`{file}` of {repository} cannot be fetched from Hugging Face: {error} "
            "Check the connection, or take a gallery model that works offline."
        ) from error
