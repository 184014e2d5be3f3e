"""Copies the raw and harness tracks of one trial out of a run, as a recording to bundle.

Events change only in their time and track index, and blobs are inlined, because a recording is a single file.

Usage: make_recording.py RUN SCENARIO TRIAL > assets/recordings/SCENARIO/events.jsonl
"""

import base64
import json
import sys
from pathlib import Path
from typing import Any

TRACK_NAMES = ("raw", "harness")
# These hold JSON from a model or a provider, in which a `sha256` key is not a blob reference.
OPAQUE_KEYS = ("arguments", "native_items")


def list_payloads(records: list[Any], kind: str) -> list[Any]:
    """An event without a payload is serialized as a string, and is skipped."""
    events = (record["event"] for record in records)
    return [event[kind] for event in events if isinstance(event, dict) and kind in event]


def inline_blobs(value: Any, blob_directory: Path) -> Any:
    if isinstance(value, list):
        return [inline_blobs(element, blob_directory) for element in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {"sha256"}:
        path = blob_directory / Path(value["sha256"]).name
        if not path.is_file():
            sys.exit(f"the blob {path} is missing; copy the whole run directory")
        return {"base64": base64.b64encode(path.read_bytes()).decode()}
    return {key: field if key in OPAQUE_KEYS else inline_blobs(field, blob_directory) for key, field in value.items()}


def extract_recording(records: list[Any], scenario: str, trial: int) -> list[Any]:
    [run_info] = list_payloads(records, "run_started")
    for resumption in list_payloads(records, "run_resumed"):
        if any(resumption.get(key) != run_info.get(key) for key in ("format", "prompts_version")):
            sys.exit("another release of twintrack resumed this run; record a run of a single release")
    run_info["scenarios"] = [info for info in run_info["scenarios"] if info["name"] == scenario]
    tracks = list_payloads(records, "track_planned")
    track_indices = [
        index
        for index, track in enumerate(tracks)
        if track["scenario"] == scenario and track["trial"] == trial and track["name"] in TRACK_NAMES
    ]
    track_records = [record for record in records if record.get("track") in track_indices]
    if not track_records:
        sys.exit(f"the run has no raw or harness track in trial {trial} of {scenario}")
    start_ms, end_ms = track_records[0]["at"], track_records[-1]["at"]
    return [
        {"at": 0, "event": {"run_started": run_info}},
        *({"at": 0, "event": {"track_planned": tracks[index]}} for index in track_indices),
        *(
            {**record, "at": record["at"] - start_ms, "track": track_indices.index(record["track"])}
            for record in track_records
        ),
        {"at": end_ms - start_ms, "event": {"run_finished": {"interrupted": False}}},
    ]


def main() -> None:
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    run_directory, scenario, trial = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
    # As bytes, because `str.splitlines` also splits at U+2028, which JSON strings may hold.
    records = [json.loads(line) for line in (run_directory / "events.jsonl").read_bytes().splitlines()]
    for record in inline_blobs(extract_recording(records, scenario, trial), run_directory / "blobs"):
        sys.stdout.buffer.write(json.dumps(record, ensure_ascii=False, separators=(",", ":")).encode() + b"\n")


if __name__ == "__main__":
    main()
