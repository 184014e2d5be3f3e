"""Checks twintrack's exports with third-party packages.

Usage: validate_exports.py DIR

DIR, with its subdirectories, must hold at least one file of each format.
"""

import base64
import csv
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from atif import Trajectory
from google.protobuf import json_format
from junitparser import JUnitXml
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
)
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

GEN_AI_NAMES = {value for name, value in vars(gen_ai_attributes).items() if name.startswith("GEN_AI_")}


def require(condition: object, error_message: str) -> None:
    if not condition:
        raise ValueError(error_message)


def check_atif(path: Path) -> str:
    trajectory = Trajectory.model_validate_json(path.read_bytes())
    require(trajectory.schema_version == "ATIF-v1.8", "not ATIF 1.8")
    return f"{len(trajectory.steps)} steps"


def convert_ids_to_base64(fields: dict[str, Any]) -> dict[str, Any]:
    """OTLP writes ids in hex, where protobuf's own JSON has base64."""
    for key in fields.keys() & {"traceId", "spanId", "parentSpanId"}:
        fields[key] = base64.b64encode(bytes.fromhex(fields[key])).decode()
    return fields


def check_otlp(path: Path) -> str:
    body = json.loads(path.read_bytes(), object_hook=convert_ids_to_base64)
    request = json_format.ParseDict(body, ExportTraceServiceRequest())
    scopes = [scope for resource in request.resource_spans for scope in resource.scope_spans]
    spans = [span for scope in scopes for span in scope.spans]
    ids = {(span.trace_id, span.span_id) for span in spans}
    require(spans and len(ids) == len(spans), "no spans, or two with one id")
    for span in spans:
        require(
            (len(span.trace_id), len(span.span_id)) == (16, 8),
            "an id of the wrong size",
        )
        parent = (span.trace_id, span.parent_span_id)
        require(not span.parent_span_id or parent in ids, "a span has no parent")
        require(
            span.start_time_unix_nano <= span.end_time_unix_nano,
            "a span ends before it starts",
        )
        names = {attribute.key for attribute in span.attributes}
        names |= {attribute.key for event in span.events for attribute in event.attributes}
        unknown = {name for name in names if name.startswith("gen_ai.")} - GEN_AI_NAMES
        require(not unknown, f"not in the GenAI conventions: {unknown}")
        require("gen_ai.operation.name" in names, "a span names no operation")
    return f"{len(spans)} spans"


def check_junit(path: Path) -> str:
    document = JUnitXml.fromfile(str(path))
    stated = (document.tests, document.failures, document.errors, document.skipped)
    document.update_statistics()  # type: ignore[no-untyped-call]
    counted = (document.tests, document.failures, document.errors, document.skipped)
    require(document.tests and stated == counted, f"states {stated} but holds {counted}")
    return f"{document.tests} cases"


def is_formula(cell: str) -> bool:
    """A negative number, such as a metric's value, is not a formula."""
    return cell.startswith(("=", "+", "-", "@")) and not re.fullmatch(r"-\d+(\.\d+)?(e[+-]?\d+)?", cell)


def check_csv(path: Path) -> str:
    with path.open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file, strict=True)
    require(
        rows and all(len(row) == len(header) for row in rows),
        "no rows, or a row whose length differs from the header's",
    )
    cells = (cell.lstrip() for row in [header, *rows] for cell in row)
    require(not any(is_formula(cell) for cell in cells), "a cell is a formula")
    return f"{len(rows)} rows"


CHECKS: dict[str, Callable[[Path], str]] = {
    "*.atif.json": check_atif,
    "*.otlp.json": check_otlp,
    "junit.xml": check_junit,
    "trials.csv": check_csv,
}


def main(directory: Path) -> None:
    for pattern, check in CHECKS.items():
        paths = sorted(directory.rglob(pattern))
        require(paths, f"{directory} holds no {pattern}")
        for path in paths:
            print(f"{path}: ", end="", flush=True)
            print(check(path))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
