"""The oldest version of each dependency that setup.cfg allows. Run as a module, this installs them."""

import configparser
import subprocess
import sys
from pathlib import Path

from packaging.requirements import Requirement


def lower_bounds():
    declared = configparser.ConfigParser()
    declared.read(Path(__file__).parents[2] / "setup.cfg")
    extras = [lines for name, lines in declared["options.extras_require"].items() if name != "dev"]
    pinned = []
    for requirement in map(Requirement, "\n".join([declared["options"]["install_requires"], *extras]).split()):
        [bound] = (each.version for each in requirement.specifier if each.operator == ">=")
        pinned.append(f"{requirement.name}[{','.join(requirement.extras)}]=={bound}".replace("[]", ""))
    return pinned


if __name__ == "__main__":
    subprocess.run([sys.executable, "-m", "pip", "install", *lower_bounds()], check=True)
