"""List the ops that TensorFlow.js runs, from its npm package.

npm install --prefix FOLDER @tensorflow/tfjs
python scripts/generate_tfjs_ops.py FOLDER
"""

import json
import re
import sys
from pathlib import Path

TARGET = Path(__file__).parents[1] / "src/tftrim/targets/tfjs_ops.json"


def names_in(files: list[Path], pattern: str) -> set[str]:
    return {name for file in files for name in re.findall(pattern, file.read_text())}


def main(folder: Path) -> None:
    package = folder / "node_modules/@tensorflow/tfjs-converter"
    operations = package / "dist/operations"
    declared = names_in(list(operations.glob("op_list/*.js")), r"'tfOpName': '(\w+)'")
    executed = names_in(list(operations.glob("executors/*_executor.js")), r"case '(\w+)'")
    version = json.loads((package / "package.json").read_text())["version"]
    TARGET.write_text(json.dumps({"version": version, "ops": sorted(declared & executed)}, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
