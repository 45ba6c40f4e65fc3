"""Runs notebooks and stores their outputs in place. A warning is a failure. Usage: run.py [NOTEBOOK …]"""

import os
import re
import sys
import tempfile
from pathlib import Path

import nbclient
import nbformat

# What TensorFlow's native libraries log as they load describes the machine, and not the notebook.
NATIVE_LOG = re.compile(
    r"^([IEW]\d{4} |WARNING: All log messages before absl|To enable the following instr).*\n?", re.M
)

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
for path in sys.argv[1:] or sorted(Path(__file__).parent.glob("*.ipynb")):
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as folder:
        nbclient.execute(notebook, cwd=folder, timeout=900, record_timing=False)
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        errors = [output for output in cell.outputs if output.get("name") == "stderr"]
        if warned := NATIVE_LOG.sub("", "".join(output.text for output in errors)).strip():
            sys.exit(f"{path} warns:\n{warned}")
        cell.outputs = [output for output in cell.outputs if output not in errors]
    nbformat.write(notebook, path)
