"""EXAMPLES=200 gives the long run."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.gateway import eventually

EXAMPLES = os.environ.get("EXAMPLES", "8")


@pytest.mark.timeout(200 + 10 * int(EXAMPLES))
def test_generated_requests_find_no_500_and_leak_no_hold(serve, database):
    gateway = serve(database=database)
    key = gateway.admin.key
    gateway.sql("UPDATE keys SET id = 987654321")  # Out of reach of the requests that revoke keys.
    # The scripted reply matches no generated schema, and that is rightly a 502.
    expected = 'checks.not_a_server_error.expected-statuses = ["2xx", "4xx", "502"]'
    (gateway.folder / "schemathesis.toml").write_text(expected)
    arguments = [
        "--phases",
        "examples,fuzzing",
        "--seed",
        "1",
        "--max-examples",
        EXAMPLES,
        "--request-timeout",
        "30",
    ]
    arguments += ["--checks", "not_a_server_error,content_type_conformance,response_schema_conformance"]
    arguments += [
        "--generation-database",
        "none",
        "--suppress-health-check",
        "all",
        "-H",
        f"Authorization: Bearer {key}",
    ]
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{gateway.url}/openapi.json",
        "--url",
        gateway.url,
    ]
    done = subprocess.run([*command, *arguments], cwd=gateway.folder, capture_output=True, text=True)
    assert done.returncode == 0, (
        done.stdout.partition("= FAILURES =")[2].partition("= WARNINGS =")[0] or done.stdout
    )
    assert gateway.sql("SELECT COUNT(*) FROM calls")[0][0] > 0
    eventually(lambda: gateway.sql("SELECT id FROM holds") == [])
    assert (gateway.faults(), "Traceback" in gateway.log) == ([], False)
