"""Export the torch modules as the ONNX graphs that run without torch. Run it after any change to `handkb/networks`."""

from handkb.networks.export import graphs
from handkb.runtime.graphs import GRAPHS
from handkb.support.files import write_bytes

if __name__ == "__main__":
    for name, model in graphs():
        write_bytes(path := GRAPHS / f"{name}.onnx", model.SerializeToString())
        print(f"{path}: {len(model.graph.node)} nodes")
