"""How each library is linted, packaged, installed and run, as shell commands.

`lint` runs in the library's folder. The others run in a project outside the checkout, which starts with a copy
of the library's tests, examples and benchmark. $SOURCE is the library's folder.
"""

import os
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from .tools import SDKS


@dataclass(frozen=True)
class Library:
    name: str
    lint: list[str]
    install: str
    test: str
    #: Finds the lines of the test output that tell of a pass.
    passed: str
    example: str
    bench: str
    env: dict[str, str] = field(default_factory=dict)

    def install_in(self, project: Path) -> None:
        for folder in ("test", "tests", "examples", "bench"):
            if (SDKS / self.name / folder).exists():
                shutil.copytree(SDKS / self.name / folder, project / folder)
        self.run(self.install, project, {})

    def run(self, command: str, folder: Path, env: dict[str, str]) -> str:
        own = {name: value.format(project=folder) for name, value in self.env.items()}
        return shell(command, folder, {"SOURCE": str(SDKS / self.name), **own, **env})


def shell(command: str, folder: Path, env: dict[str, str]) -> str:
    """Gives the command's output. A failure raises an AssertionError that holds it."""
    result = subprocess.run(
        ["sh", "-ec", command],
        cwd=folder,
        env={**os.environ, "LC_ALL": "C.UTF-8", **env},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, f"$ {command}\n{result.stdout}"
    return result.stdout


GO = Library(
    "go",
    lint=['test -z "$(gofmt -d . | tee /dev/stderr)"', "go vet ./...", "staticcheck ./..."],
    install="""
        mkdir test; cp "$SOURCE"/*_test.go test
        go mod init app
        go mod edit -require setline@v0.0.0 -replace setline="$SOURCE"
        go build -o bin/ ./examples/quickstart ./bench
    """,
    test="go test -v -count 1 -vet off ./test",
    passed=r"--- PASS: (?!TestSignatureVectors )",
    example="bin/quickstart",
    bench="bin/bench",
    env={"GOTOOLCHAIN": "local", "GOPROXY": "off", "GOFLAGS": "-buildvcs=false", "CGO_ENABLED": "0"},
)
JAVASCRIPT = Library(
    "javascript",
    lint=["node_modules/.bin/biome ci --error-on-warnings", "node_modules/.bin/tsc --noEmit"],
    install="""
        npm pack "$SOURCE"
        echo {} >package.json
        npm install --offline --no-audit ./setline-*.tgz
    """,
    test="node --test --test-reporter tap test/*.test.mjs",
    passed=r"(?m)^ok \d",
    example="node examples/quickstart.mjs",
    bench="node bench/publish.mjs",
)
PYTHON = Library(
    "python",
    lint=["ruff format --no-cache --check ..", "ruff check --no-cache ..", "mypy --cache-dir /dev/null"],
    install="""
        pip wheel -q --no-index --no-deps --no-build-isolation "$SOURCE"
        pip install -q --no-index --no-deps --target packages setline-*.whl
    """,
    test="pytest -v tests",
    passed=r" PASSED",
    example="python examples/quickstart.py",
    bench="python bench/publish.py",
    env={"PYTHONPATH": "{project}/packages"},
)
RUBY = Library(
    "ruby",
    lint=["rubocop --cache false", "rbs -r date -I sig validate"],
    install="""
        gem build -C "$SOURCE" setline.gemspec --output "$PWD/setline.gem"
        gem install --local --no-document --install-dir gems setline.gem
    """,
    # RBS checks results and positional arguments against the signatures that the gem came with.
    test="""
        export RBS_TEST_TARGET='Setline::*' RBS_TEST_OPT="-r date -I $(echo gems/gems/setline-*/sig)"
        ruby -r rbs/test/setup -e 'Dir["./test/*_test.rb"].each { require _1 }' -- --verbose
    """,
    passed=r"(?m) s = \.$",
    example="ruby examples/quickstart.rb",
    bench="ruby bench/publish.rb",
    env={"GEM_PATH": "{project}/gems:"},
)
LIBRARIES = [GO, JAVASCRIPT, PYTHON, RUBY]
