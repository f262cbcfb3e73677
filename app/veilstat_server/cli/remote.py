"""Commands that call the service: their connection, their shared options and their output."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from veilstat_client import Client, InvalidRequest, Job
from veilstat_server.cli.following import follow
from veilstat_server.cli.options import Options, keyword
from veilstat_server.cli.output import Printer, print_reply, show
from veilstat_server.cli.parsing import FILE

AsJson = Annotated[bool, typer.Option("--json", help="Print the reply as JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]
DatasetName = Annotated[str, typer.Argument(help="The dataset's name.")]
Limit = Annotated[int, typer.Option(min=1, help="How many of the newest to show.")]
Spec = Annotated[Path | None, typer.Option(help="The request as JSON. Options add to it.", **FILE)]
_OUT = "Folder for the job's files. By default a new one, named after the job."
OutDir = Annotated[Path | None, typer.Option("--out", "-o", file_okay=False, help=_OUT)]


class Commands(typer.Typer):
    """With a name, a group such as `veilstat jobs`. Without one, commands of `veilstat` itself."""

    def __init__(self, name: str | None = None, help: str | None = None) -> None:
        super().__init__(name=name, help=help, no_args_is_help=True)

    def remote(
        self,
        name: str | None = None,
        *,
        prints: Printer = print_reply,
        confirm: str | None = None,
        help: str | None = None,
    ) -> Callable[[Callable[..., Any]], None]:
        """Makes a command of a function whose first parameter is a `Client`.

        What it returns goes to `prints`, or is printed as JSON under --json. A `Job` is waited for
        first, and its files are saved in --out. `confirm` is a question that --yes answers, and may
        name parameters in braces. A parameter marked with `Options` gets a request's fields.
        """

        def register(function: Callable[..., Any]) -> None:
            returns = signature(function).return_annotation
            own = dict(list(signature(function).parameters.items())[1:])
            requests = {key: options for key in own if (options := _options_of(own[key]))}

            def run(context: typer.Context, **values: Any) -> None:
                if confirm:
                    ask(confirm.format(**values), values["yes"])
                fields = {key: value for key, value in values.items() if key not in own}
                arguments = {
                    k: requests[k].read(fields) if k in requests else values[k] for k in own
                }
                with _connected(context) as client:
                    reply = function(client, **arguments)
                    if returns is Job:
                        follow(reply, values["out"], values["as_json"], prints)
                    elif returns is not None:
                        show(reply, values["as_json"], prints)

            parameters = [keyword("context", typer.Context, Parameter.empty)]
            for key, parameter in own.items():
                plain = keyword(key, parameter.annotation, parameter.default)
                parameters += requests[key].parameters(taken=own) if key in requests else [plain]
            if confirm:
                parameters.append(keyword("yes", Yes, False))
            if returns is Job:
                parameters.append(keyword("out", OutDir, None))
            if returns is not None and "as_json" not in own:
                parameters.append(keyword("as_json", AsJson, False))
            run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
            run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
            called = name or function.__name__.replace("_", "-")
            self.command(called, help=help or function.__doc__)(run)

        return register


def ask(question: str, yes: bool) -> None:
    """Ends the command unless the user agrees, now or with --yes."""
    if not yes:
        typer.confirm(question, abort=True)


def _options_of(parameter: Parameter) -> Options | None:
    marks = getattr(parameter.annotation, "__metadata__", ())
    return next((mark for mark in marks if isinstance(mark, Options)), None)


@contextmanager
def _connected(context: typer.Context) -> Iterator[Client]:
    """A refusal names a field of the request, such as budget.epsilon. This adds its option."""
    address = context.find_root().params
    try:
        with Client(address["url"], address["key"]) as client:
            yield client
    except InvalidRequest as refusal:
        flags = {option.name: option.opts[0] for option in context.command.params}
        for part in reversed((refusal.field or "").split(".")):
            if flags.get(part, "").startswith("--"):
                refusal.add_note(f"See {flags[part]} in `{context.command_path} --help`.")
                break
        raise
