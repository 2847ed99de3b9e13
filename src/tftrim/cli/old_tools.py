"""The commands of TensorFlow's old graph tools, with their flags as they were spelt."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from tftrim.cli.options import Command, json_option, output_path
from tftrim.cli.terminal import print_json, progress, show, show_notes
from tftrim.report.wording import format_bytes

if TYPE_CHECKING:
    from tftrim.old_tools.draft import Outcome

_IGNORED = "Accepted and ignored."


def _as_list(context: click.Context, parameter: click.Parameter, text: str | None) -> list[str]:
    items = [item for part in (text or "").split(",") if (item := part.strip())]
    if parameter.required and not items:
        raise click.MissingParameter(ctx=context, param=parameter)
    return items


def _not_empty(context: click.Context, parameter: click.Parameter, text: str | None) -> str:
    if parameter.required and not text:
        raise click.MissingParameter(ctx=context, param=parameter)
    is_output = str(parameter.name).startswith("out")
    return (output_path(context, parameter, text) if is_output else text) or ""


def _path(flag: str, help: str, *, required: bool = False) -> Callable[[Command], Command]:
    return click.option(flag, metavar="PATH", required=required, callback=_not_empty, help=help)


def _list(*flags: str, help: str, required: bool = False) -> Callable[[Command], Command]:
    return click.option(*flags, metavar="A,B", required=required, callback=_as_list, help=help)


def _boolean(flag: str, help: str, *, default: bool = False) -> Callable[[Command], Command]:
    """Given bare, as `--flag=true` or as `--flag true`."""

    def or_default(context: click.Context, parameter: click.Parameter, given: bool | None) -> bool:
        return default if given is None else given

    return click.option(
        flag, type=bool, is_flag=False, flag_value="true", metavar="[BOOL]", callback=or_default, help=help
    )


@click.command("freeze_graph")
@_path("--input_graph", "A GraphDef.")
@_path("--input_meta_graph", "A MetaGraph.")
@_path("--input_saved_model_dir", "A SavedModel.")
@_list("--saved_model_tags", help="The SavedModel's tag set; serve by default.")
@_path("--input_checkpoint", "The prefix of the checkpoint.")
@_path("--input_saver", "A SaverDef, which says how the checkpoint is restored.")
@_list("--output_node_names", help="The nodes to keep, with all that they need.", required=True)
@_path("--output_graph", "The binary GraphDef to write.", required=True)
@_boolean("--clear_devices", "Remove device placements; true by default.", default=True)
@_list("--initializer_nodes", help="Nodes whose assignments are made before freezing.")
@_list("--variable_names_whitelist", help="Freeze only these variables.")
@_list("--variable_names_denylist", "--variable_names_blacklist", help="Do not freeze these variables.")
@_boolean("--input_binary", "Ignored, since the format is detected.")
@click.option("--checkpoint_version", type=int, help="Ignored, since the format is detected.")
@click.option("--restore_op_name", help=_IGNORED)
@click.option("--filename_tensor_name", help=_IGNORED)
@json_option
def freeze_graph(as_json: bool, **flags: Any) -> None:
    """Turn a graph's variables into constants."""
    from tftrim import old_tools

    folder = flags["input_saved_model_dir"]
    source = folder or flags["input_meta_graph"] or flags["input_graph"]
    if not source:
        raise click.UsageError("give --input_graph, --input_meta_graph or --input_saved_model_dir")
    with progress("freezing"):
        outcome = old_tools.freeze_graph(
            source,
            flags["output_graph"],
            flags["output_node_names"],
            checkpoint="" if folder else flags["input_checkpoint"],
            saver=flags["input_saver"],
            tags=(flags["saved_model_tags"] or ["serve"]) if folder else None,
            initializers=flags["initializer_nodes"],
            allowed=flags["variable_names_whitelist"],
            denied=flags["variable_names_denylist"],
            clears_devices=flags["clear_devices"],
        )
    _report(outcome, as_json)


@click.command("optimize_for_inference")
@_path("--input", "A frozen GraphDef.", required=True)
@_path("--output", "The GraphDef to write.", required=True)
@_list("--input_names", help="The nodes that are fed.")
@_list("--output_names", help="The nodes that are fetched.", required=True)
@_boolean("--frozen_graph", "Write binary, the default, rather than text.", default=True)
@_list("--placeholder_type_enum", help="The inputs' DataType numbers, where the graph does not tell them.")
@_list("--placeholder_to_const_names", help="Placeholders to make constant, as name=value.")
@click.option(
    "--toco_compatible", is_flag=False, flag_value="true", help="With any value: fuse nothing into convolutions."
)
@json_option
def optimize_for_inference(as_json: bool, **flags: Any) -> None:
    """Strip training nodes and fold batch norms."""
    from tftrim import old_tools

    with progress("optimizing"):
        outcome = old_tools.optimize_for_inference(
            flags["input"],
            flags["output"],
            flags["input_names"],
            flags["output_names"],
            type_numbers=flags["placeholder_type_enum"],
            constants=flags["placeholder_to_const_names"],
            fuses=not flags["toco_compatible"],
            as_text=not flags["frozen_graph"],
        )
    _report(outcome, as_json)


@click.command("transform_graph")
@_path("--in_graph", "A GraphDef.", required=True)
@_path("--out_graph", "The GraphDef to write.", required=True)
@_list("--inputs", help="The nodes that are fed.")
@_list("--outputs", help="The nodes that are fetched.")
@click.option("--transforms", required=True, help="Such as 'strip_unused_nodes remove_nodes(op=Identity)'.")
@_boolean("--output_as_text", "Write text rather than binary.")
@json_option
def transform_graph(
    in_graph: str,
    out_graph: str,
    inputs: list[str],
    outputs: list[str],
    transforms: str,
    output_as_text: bool,
    as_json: bool,
) -> None:
    """Run named transforms in order."""
    from tftrim import old_tools

    with progress("transforming"):
        outcome = old_tools.transform_graph(in_graph, out_graph, inputs, outputs, transforms, as_text=output_as_text)
    _report(outcome, as_json)


@click.command("summarize_graph")
@_path("--in_graph", "A GraphDef.", required=True)
@_boolean("--print_structure", "Also list the nodes in execution order.")
@json_option
def summarize_graph(in_graph: str, print_structure: bool, as_json: bool) -> None:
    """Show likely inputs and outputs, and count ops."""
    from tftrim import old_tools

    with progress():
        summary = old_tools.summarize_graph(in_graph, with_structure=print_structure)
    if as_json:
        print_json(summary.as_json())
        return
    for line in summary.lines():
        show(line)


def _report(outcome: Outcome, as_json: bool) -> None:
    show_notes(outcome.notes)
    if as_json:
        after = {"ops": outcome.ops_after, "bytes": outcome.size}
        print_json({"output": outcome.output, "before": {"ops": outcome.ops_before}, "after": after})
    else:
        ops = f"{outcome.ops_before:,} ops before, {outcome.ops_after:,} after"
        show(f"Wrote {outcome.output}: {format_bytes(outcome.size)}, {ops}")


OLD_TOOLS = [freeze_graph, optimize_for_inference, transform_graph, summarize_graph]
