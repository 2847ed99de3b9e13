"""What keeps OpenCV from running a model as it is, and whether `optimize --target opencv` would mend that."""

from __future__ import annotations

from tftrim.analysis import Inference
from tftrim.api.arguments import Shapes
from tftrim.api.model import Model, copy_package
from tftrim.api.optimize import optimize
from tftrim.core.errors import InputError, ModelError, Problem
from tftrim.formats import Package
from tftrim.targets import opencv
from tftrim.validate.importers import obstacle_problems

_COMMAND = "`tftrim optimize --target opencv -o NAME.pb`"


def opencv_problems(package: Package, shapes: Shapes | None) -> list[Problem]:
    """If optimizing would fail, only what it would leave is listed."""
    try:
        optimize(Model(copy_package(package)), shapes=shapes, target="opencv")
    except ModelError as error:
        return [each._replace(message=f"{each.message}; optimizing does not mend that") for each in error.problems]
    except InputError as error:
        return [Problem("error", None, str(error), "target")]
    if not package.is_graph_def:
        return [Problem("error", None, f"OpenCV reads only frozen graphs; {_COMMAND} makes one that it runs", "target")]
    module = package.modules[0]
    Inference(module).run()
    found = obstacle_problems(module, opencv.NAME, opencv.Reading(module.graph).obstacle)
    return [problem._replace(message=f"{problem.message}; {_COMMAND} mends that") for _, problem in found]
