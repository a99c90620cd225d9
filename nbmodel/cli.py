"""The command line: arguments in, text or JSON out.

Exit status: 0 fine, 1 errors remain or the models differ, 2 the input or the call is unusable.
"""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

import nbmodel
from nbmodel.runtime.spawn import prestart

if TYPE_CHECKING:
    from nbmodel import Finding, Model

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

_shape = click.option("--shape", "shapes", multiple=True, metavar="NAME=1,3,224,224", help="An input size to look at.")
_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object and nothing else.")
_inputs = click.option("--inputs", help="An image, a folder of images, or an .npz keyed by input name.")
_target = click.option("--target", help='Judge for an onnxruntime version ("1.16") or an opset ("opset 13").')


class _UnusableError(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as error:  # Status 1 would tell a script that the model was judged.
            is_ours = isinstance(error, nbmodel.NbmodelError)
            raise _UnusableError(
                _plain(str(error) if is_ours else f"nbmodel failed on this input: {error!r}")
            ) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="nbmodel")
@click.pass_context
def main(context: click.Context) -> None:
    """See, diagnose, repair and compare neural networks: ONNX, MXNet, TF.js, NNVM and onnx-mlir."""
    if context.invoked_subcommand in ("check", "repair", "compare"):
        prestart(with_checker=context.invoked_subcommand != "compare")
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="replace")


def _on_model(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the MODEL argument and `--shape`, and call it with the open model."""

    @click.argument("model")
    @_shape
    @_json
    @wraps(command)
    def opened(model: str, shapes: Sequence[str], **options: Any) -> None:
        command(nbmodel.load(model, _sizes(shapes)).with_target(options.pop("target", None)), **options)

    return opened


def _sizes(texts: Sequence[str]) -> dict[str, tuple[int, ...]]:
    from nbmodel.graph.sizes import parse_shapes

    return parse_shapes(texts)


def _plain(text: str) -> str:
    """Names from a model must not steer the terminal."""
    return _CONTROL_CHARACTERS.sub("?", text).replace("**", "")


def _print(as_json: bool, data: Callable[[], dict[str, Any]], lines: Iterable[str], model: Model | None = None) -> None:
    stand_ins = model.stand_ins if model else None
    if as_json:
        click.echo(json.dumps(data() | ({"stand_in_weights": stand_ins} if stand_ins else {})))
    else:
        click.echo("\n".join(map(_plain, [*lines, *filter(None, [stand_ins])])))


def _describe(findings: Sequence[Finding]) -> Iterator[str]:
    for finding in findings:
        yield f"{finding.severity} [{finding.code}] {finding.message}"
        yield from (f"    {repair.name} ({repair.effect}): {repair.title}" for repair in finding.repairs)
    if all(finding.severity == "note" for finding in findings):
        yield "No errors or warnings."


def _exit_on_errors(findings: Sequence[Finding]) -> None:
    if any(finding.severity == "error" for finding in findings):
        raise click.exceptions.Exit(1)


@main.command()
@_on_model
@click.option("--run", is_flag=True, help="Also run the model, to find the first node that fails or makes a NaN.")
@_inputs
@_target
def check(model: Model, as_json: bool, run: bool, inputs: str | None) -> None:
    """List each fault with its cause and its repairs."""
    findings = model.check(run, inputs)
    _print(as_json, lambda: {"findings": [finding.to_dict() for finding in findings]}, _describe(findings), model)
    _exit_on_errors(findings)


@main.command()
@_on_model
@click.option("--explain", metavar="VALUE", help="Say how this value's shape came about.")
@click.option("--working-sizes", is_flag=True, help="Say which input sizes work.")
def shapes(model: Model, as_json: bool, explain: str | None, working_sizes: bool) -> None:
    """Print the type and shape of every value."""
    answers = {"explanation": str(model.explain(explain))} if explain else {}
    answers |= {"working_sizes": str(model.working_sizes())} if working_sizes else {}
    lines = answers.values() or (f"{key}: {tensor}" for key, tensor in model.shapes.items())
    _print(as_json, lambda: model.shapes.to_dict() | answers, lines)


@main.command()
@_on_model
@click.option("-o", "--output", required=True, help="The ONNX file to write.")
@click.option("--pass", "passes", multiple=True, metavar="NAME[:OPTION=VALUE]...", help="Apply only this; repeatable.")
@click.option("--recipe", help="Replay this recipe.")
@click.option("--save-recipe", metavar="FILE", help="Write the steps taken as a recipe.")
@_target
def repair(
    model: Model, as_json: bool, output: str, passes: Sequence[str], recipe: str | None, save_recipe: str | None
) -> None:
    """Apply every recommended repair, or the chosen ones, and save the result."""
    from nbmodel.diagnosis.steps import NotApplicableError

    skipped = []
    if recipe:
        replay = model.replay(recipe)
        model, skipped = replay.model, [{"name": step.name, "reason": why} for step, why in replay.skipped]
    for name, *settings in (text.split(":") for text in passes):
        try:
            before, model = model, model.apply(name, **dict(map(_option, settings)))
            skipped += [{"name": name, "reason": "It has nothing to do in this model."}] * (model is before)
        except NotApplicableError as error:
            skipped.append({"name": name, "reason": str(error)})
    model = model if recipe or passes else model.repair()
    model.save(output)
    if save_recipe:
        model.recipe().save(save_recipe)
    findings = model.check()
    lines = [
        *(f"Applied {step.name} ({step.effect}): {step.title}" for step in model.steps),
        *(f"Skipped {entry['name']}: {entry['reason']}" for entry in skipped),
        *["A repair changed the numbers; compare before and after."] * any(s.effect == "changes" for s in model.steps),
        *_describe([finding for finding in findings if finding.severity != "note"]),
        f"Wrote {output}.",
    ]
    result = {"output": output, "applied": [vars(step) for step in model.steps], "skipped": skipped}
    _print(as_json, lambda: result | {"findings": [finding.to_dict() for finding in findings]}, lines, model)
    _exit_on_errors(findings)


def _option(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


@main.command()
@_on_model
@click.option("-o", "--output", metavar="FILE", help="Write the metadata to this JSON file.")
@click.option("--annotate", metavar="OUT", help="Write a copy of the model with the metadata in it.")
def scopes(model: Model, as_json: bool, output: str | None, annotate: str | None) -> None:
    """Show each scope's captures, and export each node's dependencies and stage."""
    from nbmodel.formats.files import write_text

    if output:
        write_text(output, model.scopes.to_json() + "\n")
    if annotate:
        model.apply("scope-metadata").save(annotate)
    _print(as_json, model.scopes.to_dict, [repr(model.scopes)])


@main.command()
@click.argument("a")
@click.argument("b")
@_shape
@_json
@_inputs
@click.option("--layers", is_flag=True, help="Compare every tensor, and name the first that differs.")
@click.option("--rtol", type=click.FloatRange(min=0), help="Relative tolerance; by default it follows the type.")
@click.option("--atol", type=click.FloatRange(min=0), help="Absolute tolerance.")
@click.option("--preprocess", multiple=True, help="A preset or a preprocessor_config.json; twice for A and B.")
@click.option("--timeout", type=click.FloatRange(min=0), help="Seconds after which a run counts as endless.")
@click.option("-o", "--output", metavar="FILE", help="Save the report as .html, .json or .csv.")
def compare(
    a: str, b: str, shapes: Sequence[str], as_json: bool, preprocess: Sequence[str], output: str | None, **options: Any
) -> None:
    """Run two models on the same inputs, and say whether and where they differ."""
    options = {name: value for name, value in options.items() if value is not None}
    if preprocess:
        options["preprocess"] = preprocess[0], preprocess[-1]
    with _progress_bar() as progress:
        report = nbmodel.compare(a, b, shapes=_sizes(shapes), progress=progress, **options)
    if output:
        report.save(output)
    _print(as_json, report.to_dict, [repr(report)])
    if not report.passed:
        raise click.exceptions.Exit(1)


@contextmanager
def _progress_bar() -> Iterator[Callable[[Any], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    with tqdm(unit="sample", leave=False, delay=1) as bar:

        def show(report: Any) -> None:
            bar.total = report.total
            bar.update(report.done - bar.n)

        yield show


@main.command()
@_on_model
@click.option("-o", "--output", required=True, help="The ONNX file to write.")
def convert(model: Model, as_json: bool, output: str) -> None:
    """Translate a model to ONNX as it is, with no repairs."""
    model.save(output)
    errors = [finding for finding in model.findings if finding.severity == "error"]
    lines = [f"Wrote {output}.", *(_describe(errors) if errors else ())]
    _print(as_json, lambda: {"output": output, "findings": [finding.to_dict() for finding in errors]}, lines, model)


@main.command()
@_on_model
@click.option("-o", "--output", required=True, help="The .html, .svg or .png file to write.")
@click.option(
    "--color", default="operator", help="Colour by operator, type, parameters, multiply-adds, memory, time or stage."
)
@click.option("--since", metavar="MODEL", help="Mark what has changed since this model.")
@click.option("--unfold", is_flag=True, help="Open every block.")
@click.option("--dark", is_flag=True, help="Use the dark theme.")
def export(model: Model, as_json: bool, output: str, since: str | None, **options: Any) -> None:
    """Write the graph as a self-contained page or as a picture."""
    model.export(output, since=nbmodel.load(since) if since else None, **options)
    _print(as_json, lambda: {"output": output}, [f"Wrote {output}."], model)


@main.command(context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, metavar="[MODEL] [--JUPYTER-OPTION[=VALUE]]...")
@_shape
def lab(arguments: Sequence[str], shapes: Sequence[str]) -> None:
    """Open JupyterLab on the first tutorial, or on a workbench for MODEL."""
    from nbmodel.widgets.launch import launch

    has_model = bool(arguments) and not arguments[0].startswith("-")
    launch(arguments[0] if has_model else None, _sizes(shapes), arguments[has_model:])
