import json
import runpy
from pathlib import Path

import pytest
from click.testing import CliRunner

from tftrim.cli import tftrim

untruths = runpy.run_path(str(Path(__file__).parents[3] / "scripts" / "check_reports.py"))["untruths"]


@pytest.fixture
def report(tmp_path):
    """Optimizes a GraphDef or a path with --report, holds the page against the written model, and gives its path."""

    def report(model, *more, output="small.pb"):
        if hasattr(model, "SerializeToString"):
            (tmp_path / "model.pb").write_bytes(model.SerializeToString())
            model = tmp_path / "model.pb"
        page = tmp_path / "report.html"
        arguments = ["optimize", str(model), "-o", f"{tmp_path}/{output}", "--report", str(page), "--json", *more]
        result = CliRunner().invoke(tftrim, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        assert list(untruths(page, tmp_path / output, json.loads(result.stdout))) == []
        return page

    return report
