import json

import pytest
from click.testing import CliRunner

from support.oracle import v1
from tftrim.cli import tftrim


@pytest.fixture
def invoke():
    """Runs a command that must end with `status`, and gives its text, or with --json its data."""

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(tftrim, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.output

    return invoke


@pytest.fixture
def saved(tmp_path):
    def saved(graph_def):
        (tmp_path / "in.pb").write_bytes(graph_def.SerializeToString())
        return tmp_path / "in.pb"

    return saved


@pytest.fixture
def transform(invoke, saved, tmp_path):
    """Gives the transformed GraphDef, or the message if `status` is that of a failure."""

    def transform(graph_def, transforms, inputs="x", outputs="y", status=0):
        out = tmp_path / "out.pb"
        flags = {"in_graph": saved(graph_def), "out_graph": out, "inputs": inputs, "outputs": outputs}
        spelt = [f"--{flag}={value}" for flag, value in flags.items()]
        message = invoke("transform_graph", *spelt, "--transforms", transforms, status=status)
        assert out.exists() == (status == 0)
        return message if status else v1.GraphDef.FromString(out.read_bytes())

    return transform
