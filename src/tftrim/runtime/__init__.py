"""Run two models in TensorFlow, in a child process, and compare their answers."""

from tftrim.runtime.verification.bisection import find_culprit
from tftrim.runtime.verification.result import Verification
from tftrim.runtime.verification.verifier import Checks, Subject, Verifier

__all__ = ["Checks", "Subject", "Verification", "Verifier", "find_culprit"]
