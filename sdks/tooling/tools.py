"""Finds the compilers and linters, and installs the missing ones under the build folder."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

SDKS = Path(__file__).resolve().parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", SDKS.parent / "target")).resolve()
TOOLS = TARGET / "sdks"
SETLINE = os.path.abspath(os.environ.get("SETLINE_BIN", TARGET / "debug/setline"))
CONDA_PACKAGES = ["go-nocgo=1.26", "staticcheck=2026.1", "ruby=3.4"]


def run(*command: str | Path, cwd: Path = SDKS) -> None:
    subprocess.run(command, cwd=cwd, check=True)


def install_go_and_ruby() -> None:
    os.environ["PATH"] = f"{TOOLS / 'conda/bin'}:{os.environ['PATH']}"
    if all(map(shutil.which, ["go", "staticcheck", "ruby", "rbs"])):
        return
    conda = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
    if not conda:
        sys.exit("Install micromamba, or Go 1.24+, staticcheck and Ruby 3.4+.")
    run(conda, "create", "-qy", "-p", TOOLS / "conda", "--override-channels", "-c", "conda-forge", *CONDA_PACKAGES)


def install_rubocop() -> None:
    if shutil.which("rubocop"):
        return
    if not shutil.which("apt-get"):
        sys.exit("Install RuboCop: gem install rubocop")
    apt = ["sudo"] * (os.geteuid() != 0) + ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    run(*apt, "update")
    run(*apt, "install", "-y", "--no-install-recommends", "rubocop")


def install_python_tools() -> None:
    wanted, installed = SDKS / "tooling/requirements.txt", TOOLS / "venv/requirements.txt"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        run(sys.executable, "-m", "venv", TOOLS / "venv")
        run(TOOLS / "venv/bin/pip", "install", "-q", "--disable-pip-version-check", "-r", wanted)
        shutil.copy(wanted, installed)
    os.environ["PATH"] = f"{TOOLS / 'venv/bin'}:{os.environ['PATH']}"


def install_node_tools() -> None:
    run(SDKS.parent / "scripts/prerequisites", "node")
    wanted, installed = SDKS / "javascript/package-lock.json", SDKS / "javascript/node_modules/.package-lock.json"
    if not installed.exists() or installed.stat().st_mtime < wanted.stat().st_mtime:
        run("npm", "ci", "--silent", "--no-audit", cwd=wanted.parent)


def install_all() -> None:
    install_go_and_ruby()
    install_rubocop()
    install_python_tools()
    install_node_tools()
