"""Record the op signatures of older TensorFlow releases, each given by a Python interpreter that has it installed.

Usage: python scripts/generate_release.py PYTHON...
Prints, for each, the line that belongs in the table of src/tftrim/targets/releases.py.
"""

import subprocess
import sys

from generate_schemas import write_op_signatures

DUMP = """
import sys
import tensorflow as tf
from tensorflow.core.framework.types_pb2 import DataType
from tensorflow.python.framework.c_api_util import c_api

last_dtype = max(number for number in DataType.values() if number < 100)
print(".".join(tf.__version__.split(".")[:2]), tf.version.GRAPH_DEF_VERSION, last_dtype, flush=True)
sys.stdout.buffer.write(c_api.TF_GetBuffer(c_api.TF_GetAllOpList()))
"""

if __name__ == "__main__":
    for python in sys.argv[1:]:
        output = subprocess.run([python, "-c", DUMP], stdout=subprocess.PIPE, check=True).stdout
        header, _, op_list = output.partition(b"\n")
        name, graph_version, last_dtype = header.decode().split()
        write_op_signatures(name, op_list)
        print(f'Release("{name}", graph_version={graph_version}, last_dtype={last_dtype}),')
