"""`make bench`: training speed and peak memory beside the peers, then the export's latency. Run it on an idle machine.

Each peer is installed into an environment of its own under `.peers/`, and each measurement is a fresh process.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd

HERE = Path(__file__).parent
# The arguments of each `pip install`, in order.
PEERS = {
    "deepctr": [["tensorflow", "tf-keras", "deepctr==0.9.4"]],
    "deepctr_torch": [["torch==2.13.0"], ["deepctr-torch==0.3.0", "requests"]],
    "xlearn": [["numpy", "scipy", "scikit-learn", "setuptools<80", "wheel"], ["--no-build-isolation", "xlearn"]],
}
# Library, model, vocabulary, and the steps of an epoch: fewer where they are slow.
RUNS = [
    ("ours", "FNN", "1.2M", 40),
    ("ours_on_jax", "FNN", "1.2M", 40),
    ("ours_on_torch", "FNN", "1.2M", 40),
    ("dense_layers", "FNN", "1.2M", 40),
    ("deepctr", "FNN", "1.2M", 15),
    ("deepctr_torch", "FNN", "1.2M", 10),
    ("stock_keras", "FNN", "1.2M", 10),
    ("ours", "FNN", "11M", 40),
    ("ours_on_jax", "FNN", "11M", 40),
    ("ours_on_torch", "FNN", "11M", 40),
    ("deepctr", "FNN", "11M", 3),
    ("deepctr_torch", "FNN", "11M", 3),
    ("stock_keras", "FNN", "11M", 3),
    ("ours", "FM", "1.2M", 40),
    ("ours_on_jax", "FM", "1.2M", 40),
    ("ours_on_torch", "FM", "1.2M", 40),
    ("deepctr", "FM", "1.2M", 15),
    ("deepctr_torch", "FM", "1.2M", 10),
    ("stock_keras", "FM", "1.2M", 10),
    ("xlearn", "FM", "1.2M", 100),
    ("ours", "FM", "11M", 40),
    ("ours_on_jax", "FM", "11M", 40),
    ("ours_on_torch", "FM", "11M", 40),
]


def interpreter(library):
    if library not in PEERS:
        return sys.executable
    folder = HERE.parent / ".peers" / library
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        for arguments in PEERS[library]:
            subprocess.run([folder / "bin" / "pip", "install", "--quiet", *arguments], check=True)
        (folder / "ready").touch()
    return folder / "bin" / "python"


def measure(python, script, *arguments):
    command = [python, HERE / script, *map(str, arguments)]
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3", "KERAS_BACKEND": "tensorflow"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode:
        sys.exit(f"{script} {arguments} failed:\n{done.stderr[-2000:]}")
    result = json.loads(done.stdout.rpartition("RESULT")[2].splitlines()[0])
    print(*arguments, result, file=sys.stderr)
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="*", help="by default, all")
    parser.add_argument(
        "--rounds", type=int, default=1, help="repeats all runs in turn, and keeps the quickest of each"
    )
    options = parser.parse_args()
    runs = [run for run in RUNS if not options.libraries or run[0] in options.libraries]
    pythons = {library: interpreter(library) for library, *_ in runs}  # nothing is installed while timing
    results = [(run[:3], measure(pythons[run[0]], "speed_runner.py", *run)) for run in runs * options.rounds]
    quickest = dict(sorted(results, key=lambda result: result[1]["rows_per_second"]))
    table = pd.DataFrame({run[:3]: quickest[run[:3]] for run in runs}).T
    print(table.round(2).round({"rows_per_second": -2}).to_string(na_rep=""), end="\n\n")
    print(pd.DataFrame(measure(sys.executable, "latency.py")).T.round(2).to_string())
