"""Prints the lower bounds of setup.cfg, extras included, as constraints for pip."""

import configparser
import re
from pathlib import Path

if __name__ == "__main__":
    setup = configparser.ConfigParser()
    setup.read(Path(__file__).parents[1] / "setup.cfg")
    requirements = [setup["options"]["install_requires"], *setup["options.extras_require"].values()]
    for name, version in re.findall(r"([\w-]+)>=([\d.]+)", "\n".join(requirements)):
        print(f"{name}=={version}")
