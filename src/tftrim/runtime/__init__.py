"""Run two models in TensorFlow, in a child process, and compare their answers."""

from tftrim.runtime.bisection import find_culprit
from tftrim.runtime.result import Verification
from tftrim.runtime.verifier import Checks, Subject, Verifier

__all__ = ["Checks", "Subject", "Verification", "Verifier", "find_culprit"]
