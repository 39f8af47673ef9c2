import os
import zipfile

import pytest

SOUND, FLAWED = "return np.where(x > 0, x, slope * x)", "return np.where(x > 0, x, 0 * x)"
# The body of the toy framework's one function, by release.
HISTORY = {
    "1.0": SOUND,
    "1.1": SOUND,
    "1.2": FLAWED,
    "1.3": FLAWED,
    "1.10": FLAWED,
    "2.0": "raise RuntimeError('another fault')",
    "2.1": "(",
    "2.2": SOUND,  # it needs a companion that there is not
    "2.3": "raise NotImplementedError('no kernel')",
    "2.4": SOUND,
}


def write_wheel(folder, name, version, source, requires=""):
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", source)
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    for version, body in HISTORY.items():
        source = f"import numpy as np, toylib\nVERSION = {version!r}\ndef leaky_relu(x, slope):\n    {body}\n"
        write_wheel(folder, "toy", version, source, f"Requires-Dist: toylib=={version}\n")
        if version != "2.2":
            write_wheel(folder, "toylib", version, "")
    return folder


@pytest.fixture(autouse=True)
def offline(wheels, monkeypatch):
    """pip sees those wheels and nothing else."""
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    settings = {"CONFIG_FILE": os.devnull, "NO_INDEX": "1", "FIND_LINKS": str(wheels), "DISABLE_PIP_VERSION_CHECK": "1"}
    for name, value in settings.items():
        monkeypatch.setenv(f"PIP_{name}", value)
