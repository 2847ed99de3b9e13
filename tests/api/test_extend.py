"""Custom ops and rules."""

import pytest

import tftrim
from support.graphs import graph
from tftrim.core.errors import InternalWarning
from tftrim.transforms.pipeline import REGISTERED


@pytest.fixture(autouse=True)
def _forget_rules():
    yield
    REGISTERED.clear()


def test_a_custom_op_gets_its_shape_and_merges_if_pure(monkeypatch):
    from tftrim.semantics import SEMANTICS, Semantics

    monkeypatch.setitem(SEMANTICS, "Doubled", Semantics())
    tftrim.register_op('name: "Doubled" input_arg { name: "x" type: DT_FLOAT } output_arg { name: "y" type: DT_FLOAT }')
    tftrim.register_shape_fn("Doubled", pure=True)(lambda op, x: x.with_dim(0, 2 * x[0]))
    original = graph("x: f32[3]", "y = Sub(Doubled(x), Neg(Doubled(x))); size = Size(y)")
    assert tftrim.check(original) == []
    by_type = tftrim.optimize(original, outputs="y,size").summary["after"]["by_type"]
    assert by_type["Doubled"] == 1
    assert "Size" not in by_type


def test_a_rule_of_ones_own_runs_at_its_level():
    @tftrim.register_rule("Exp", math="fast")
    def cancel_log(node, patch):
        log = node.inputs[0].produced_by("Log")
        return log and patch.replace(node, log.inputs[0])

    original = graph("x: f32[3]", "y = Sin(Exp(Log(x)))")
    assert tftrim.optimize(original).summary["rules"] == {}
    assert tftrim.optimize(original, math="fast").summary["rules"] == {"cancel-log": 1}


@pytest.mark.parametrize(
    "mistake", [lambda node, patch: 1 / 0, lambda node, patch: patch.replace(node, patch.const(1))]
)
def test_a_rule_that_fails_is_skipped_with_a_warning(mistake):
    @tftrim.register_rule("Sin")
    def broken(node, patch):
        return mistake(node, patch)

    with pytest.warns(InternalWarning, match="rule broken at y.*please report"):
        summary = tftrim.optimize(graph("x: f32[3]", "y = Sin(Identity(x))")).summary
    assert summary["after"]["by_type"] == {"Sin": 1}


def test_a_replacement_of_another_shape_is_refused():
    @tftrim.register_rule("Sin")
    def shrink(node, patch):
        return patch.replace(node, patch.const([1.0]))

    assert tftrim.optimize(graph("x: f32[3]", "y = Sin(x)")).summary["rules"] == {}


def test_built_in_ops_and_rules_cannot_be_replaced():
    def fold_constants(node, patch):
        return None

    with pytest.raises(tftrim.InputError, match="already a rule"):
        tftrim.register_rule("Sin")(fold_constants)
    with pytest.raises(tftrim.InputError, match="own ops"):
        tftrim.register_shape_fn("Sin")
