"""The program `semopy-dsem`."""

from __future__ import annotations

import argparse
import io
import json
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path

from .errors import ConvergenceError, DsemError, DsemWarning, ModelError, OptionError, UnidentifiedError
from .files import write_atomically
from .identifiability import DEFAULT_TIMEOUT
from .limits import TEXT_CHARACTERS
from .model import Model, identify

_FIT_OPTIONS = ("time", "unit", "day", "intercepts", "missing", "initial", "se", "allow_unidentified")
_FILE_OPTIONS = ("separator", "decimal", "encoding", "sheet", "na_values", "empty_rows")


class Exit(IntEnum):
    IDENTIFIED = 0
    UNIDENTIFIED = 1
    BAD_INPUT = 2
    NO_CONVERGENCE = 3
    INTERNAL_ERROR = 4
    INTERRUPTED = 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="semopy-dsem",
        description="Check and fit dynamic structural equation models.",
        epilog="Exit codes: " + ", ".join(f"{code.value} {code.name.lower().replace('_', ' ')}" for code in Exit),
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    check = commands.add_parser("check", help="say which parameters the data can determine", epilog=parser.epilog)
    fit = commands.add_parser("fit", help="check a model, then estimate it", epilog=parser.epilog)
    for command in (check, fit):
        command.add_argument("model", metavar="MODEL", help="a file with the model, the text itself, or - for stdin")
        command.add_argument("--report", metavar="FILE", help="write a self-contained HTML page")

    check.set_defaults(run=_check, data=None, output=None)
    check.add_argument("--json", action="store_true", help="print the verdicts as JSON")
    check.add_argument("--method", choices=("exact", "mason"), default="exact", help="mason is the paper's method")
    check.add_argument("--variances", choices=("free", "known"), default="free", help="known takes them as 1")
    check.add_argument("--timeout", type=float, default=DEFAULT_TIMEOUT, metavar="SECONDS", help="for global or local")

    fit.set_defaults(run=_fit)
    fit.add_argument("data", metavar="DATA", help="a CSV, TSV, Excel, Parquet, Stata or SPSS file")
    fit.add_argument("-o", "--output", metavar="FILE", help="write the estimates to a .csv, .tsv or .json file")
    fit.add_argument("--time", metavar="COLUMN", help="the time of each row; by default, rows are consecutive")
    fit.add_argument("--unit", metavar="COLUMN", help="the person or other unit of a panel")
    fit.add_argument("--day", metavar="COLUMN", help="lags do not cross from one day to the next")
    fit.add_argument("--intercepts", choices=("random", "pooled"), default="random", help="of the units")
    fit.add_argument("--missing", choices=("ml", "drop"), default="ml", help="drop uses complete lag windows only")
    fit.add_argument("--initial", choices=("conditional", "stationary", "zero"), help="how the series starts")
    fit.add_argument("--se", choices=("observed", "expected", "robust", "cluster"), default="observed")
    fit.add_argument("--allow-unidentified", action="store_true", help="estimate what is identified")
    reading = fit.add_argument_group("reading the data")
    reading.add_argument("--separator", help="one character, or tab; by default found from the header")
    reading.add_argument("--decimal", choices=(".", ","), metavar="MARK", help=". or ,")
    reading.add_argument("--encoding", default="utf-8", help="such as cp1252 or utf-16; by default utf-8")
    reading.add_argument("--sheet", help="the name of a workbook's sheet")
    reading.add_argument("--na-values", nargs="+", default=(), metavar="CODE", help="further codes for a missing cell")
    reading.add_argument("--empty-rows", choices=("gap", "skip"), help="what an empty row means without --time")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _protect_inputs(options)
        text, code = options.run(Model(_model_text(options.model)), options)
    except DsemError as error:
        print(f"semopy-dsem: {error}", file=sys.stderr)
        codes = {UnidentifiedError: Exit.UNIDENTIFIED, ConvergenceError: Exit.NO_CONVERGENCE}
        return codes.get(type(error), Exit.BAD_INPUT)
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except Exception:  # Python's own exit code would read as "unidentified"
        traceback.print_exc()
        return Exit.INTERNAL_ERROR
    try:
        print(text, flush=True)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return int(code)


def _model_text(argument: str) -> str:
    if "~" in argument[1:] and not os.path.exists(argument):
        return argument
    try:
        with open(
            sys.stdin.fileno() if argument == "-" else argument, encoding="utf-8-sig", closefd=argument != "-"
        ) as file:
            return file.read(TEXT_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise ModelError(f"The model '{argument}' is not UTF-8 text. Save it as plain text in UTF-8.") from None
    except OSError as error:
        raise ModelError(f"Cannot read the model '{argument}': {error.strerror}. Check the path.") from None


def _protect_inputs(options: argparse.Namespace) -> None:
    taken = {os.path.realpath(os.path.expanduser(path)) for path in (options.model, options.data) if path}
    for output in filter(None, (options.report, options.output)):
        place = Path(os.path.realpath(os.path.expanduser(output)))
        if str(place) in taken:
            raise OptionError(f"Writing '{output}' would overwrite another file of this run. Choose another name.")
        if os.path.isdir(place) or not os.path.isdir(place.parent):
            raise OptionError(f"Cannot write '{output}'. Name a file in a folder that exists.")
        taken.add(str(place))


def _check(model: Model, options: argparse.Namespace) -> tuple[str, Exit]:
    report = identify(model, options.method, timeout=options.timeout, variances=options.variances)
    if options.report:
        report.to_html(options.report)
    status = report.exact_status if options.method == "mason" else report.status
    text = json.dumps(report.to_dict(), indent=2) if options.json else str(report)
    return text, Exit.UNIDENTIFIED if status == "unidentifiable" else Exit.IDENTIFIED


def _fit(model: Model, options: argparse.Namespace) -> tuple[str, Exit]:
    from .data import read_table, write_table

    specification = model.specification
    frame = read_table(
        options.data,
        specification.observed,
        keys=[key for key in (options.time, options.unit, options.day) if key is not None],
        row_order_is_time=options.time is None and specification.max_lag > 0,
        **{name: getattr(options, name) for name in _FILE_OPTIONS},
    )
    with warnings.catch_warnings(action="ignore", category=DsemWarning):  # the summary repeats them
        result = model.fit(frame, **{name: getattr(options, name) for name in _FIT_OPTIONS})
    page = result.to_html() if options.report else None
    if options.output:
        write_table(result.inspect(std_est=True), options.output)
    if page is not None:
        write_atomically(options.report, page)
    return str(result.summary()), Exit.IDENTIFIED
