import json

import pytest
from click.testing import CliRunner

from tftrim.cli import tftrim as command


@pytest.fixture
def run():
    """Runs the command, and gives its exit status and its text, or with --json its data."""

    def invoke(*arguments):
        result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
        return result.exit_code, json.loads(result.stdout) if "--json" in arguments else result.output

    return invoke
