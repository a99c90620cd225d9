"""Models to learn on, built in code. Only `resnet18` needs the network."""

from nbmodel.gallery.edges import edge_detector
from nbmodel.gallery.inception import inception_bn
from nbmodel.gallery.nested import control_flow
from nbmodel.gallery.practice import puzzles
from nbmodel.gallery.resnet import resnet18

__all__ = ["control_flow", "edge_detector", "inception_bn", "puzzles", "resnet18"]
