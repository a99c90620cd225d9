"""Run as a script: onnx's version converter, from a model on standard input to one on standard output."""

import sys

from onnx import ModelProto, version_converter

if __name__ == "__main__":
    model = ModelProto.FromString(sys.stdin.buffer.read())
    try:
        sys.stdout.buffer.write(version_converter.convert_version(model, int(sys.argv[1])).SerializeToString())
    except Exception as error:
        sys.exit(str(error))
