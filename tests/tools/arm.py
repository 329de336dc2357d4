"""Run the accuracy checks with JAX's Arm build, under qemu.

It needs Debian 12 with qemu-user-static. The first run downloads an Arm Python and the
packages into a cache folder. XLA's compiler is emulated too, so a function takes about
a minute.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

CACHE = Path.home() / ".cache" / "jaxact-arm"
SYSTEM, PACKAGES = CACHE / "system", CACHE / "packages"
WHEELS = "jax", "hypothesis", "mpmath", "pytest", "python-flint", "rich"
PLATFORMS = "manylinux2014", "manylinux_2_27", "manylinux_2_28", "manylinux_2_34"
CHECKS = (
    "float32_sweep or worst_of_all or 16_bit or rows_of_128 or any_layout or short_loop"
)
FILES = [f"tests/activations/test_{name}.py" for name in ("accuracy", "simplex")]
FILES.append("tests/backends/test_threads.py")


def install_python():
    """With apt, on lists and a status of its own, which leaves this system alone."""
    apt = CACHE / "apt"
    for folder in "lists", "archives":
        (apt / folder / "partial").mkdir(parents=True, exist_ok=True)
    (apt / "status").touch()
    settings = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "Dir::State::Lists": apt / "lists",
        "Dir::State::status": apt / "status",
        "Dir::Cache": apt,
    }
    command = ["apt-get", "-qq", *(f"-o{k}={v}" for k, v in settings.items())]
    subprocess.run([*command, "update"], check=True)
    download = "install", "--download-only", "--no-install-recommends"
    subprocess.run([*command, *download, "python3", "libstdc++6"], check=True)
    for package in (apt / "archives").glob("*.deb"):
        subprocess.run(["dpkg", "-x", package, SYSTEM], check=True)


def install_packages():
    command = [sys.executable, "-m", "pip", "install", "-q", "--target", PACKAGES]
    command += ["--python-version", "3.11", "--only-binary", ":all:"]
    command += [f"--platform={platform}_aarch64" for platform in PLATFORMS]
    subprocess.run([*command, *WHEELS], check=True)


def main():
    parser = argparse.ArgumentParser("python -m tests.tools.arm", description=__doc__)
    parser.add_argument("names", nargs="*", help="only tests with one of these words")
    parser.add_argument("--portable", action="store_true", help="the portable form")
    args = parser.parse_args()
    if not SYSTEM.exists():
        install_python()
    if not PACKAGES.exists():
        install_packages()
    chosen = f"({CHECKS}) and ({' or '.join(args.names)})" if args.names else CHECKS
    python = ["qemu-aarch64-static", "-cpu", "neoverse-n1", "-L", SYSTEM]
    python.append(SYSTEM / "usr/bin/python3.11")
    # The default options start workers, which would not be emulated.
    pytest = ["-m", "pytest", "-o", "addopts=", "-k", chosen, *FILES]
    if args.portable:
        pytest.append("--portable")
    environment = os.environ | {"PYTHONPATH": str(PACKAGES)}
    raise SystemExit(subprocess.call([*python, *pytest], env=environment))


if __name__ == "__main__":
    main()
