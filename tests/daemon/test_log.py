"""The log in both formats, with text that others chose."""

import json
import os
import subprocess
from datetime import datetime, timedelta, timezone

import pytest

from tests.daemon.wire import PATIENCE, Peer, eventually

# A forged line, quotes, a title for the terminal, a C1 control, a line separator and a cut letter.
HOSTILE = 'é"\\\nshardpropd: forged\r\x1b]0;title\x07\x9b\u2028'.encode() + b"\xc3"
SHOWN = r'é"\\x0ashardpropd: forged\x0d\x1b]0;title\x07\xc2\x9b\xe2\x80\xa8\xc3'


def messages(log, format):
    lines = log.decode().splitlines()
    if format == "json":
        return [json.loads(line)["message"] for line in lines]
    assert all(line.startswith("shardpropd: ") for line in lines)
    return [line.removeprefix("shardpropd: ") for line in lines]


@pytest.fixture
def refused(build):
    def run(*flags, **variables):
        command = [build / "shardpropd", *flags]
        done = subprocess.run(
            command, env=os.environ | variables, capture_output=True, timeout=PATIENCE
        )
        assert done.returncode == 2
        return done.stderr

    return run


def test_a_json_line_has_its_time_in_utc_and_its_level(start_daemon):
    before = datetime.now(timezone.utc) - timedelta(milliseconds=1)
    daemon = start_daemon(env=os.environ | {"SHARDPROP_LOG_FORMAT": "json", "TZ": "JST-9"})
    eventually(daemon.log.read_text)
    line = json.loads(daemon.log.read_text())
    time = datetime.strptime(line.pop("time"), "%Y-%m-%dT%H:%M:%S.%f%z")
    assert before <= time <= datetime.now(timezone.utc)
    assert line == {"level": "info", "message": f"listening on {daemon.socket}"}


@pytest.mark.parametrize("format", ["text", "json"])
def test_a_complaint_about_an_earlier_flag_is_in_the_format_and_stays_text(refused, format):
    log = refused(b"--" + HOSTILE, "--log-format", format, SHARDPROP_LOG_FORMAT="json")
    assert messages(log, format) == [f'unknown flag "--{SHOWN}"; --help lists the flags']


def test_a_message_that_is_cut_inside_a_letter_is_still_json(refused):
    for padding in ["", "x"]:
        line = json.loads(refused("--log-format=json", padding + "é\x1b" * 900))
        assert line["level"] == "error" and line["message"].startswith("unexpected argument")


def test_an_unknown_format(refused):
    assert b'SHARDPROP_LOG_FORMAT needs text or json, not "xml"' in refused(
        SHARDPROP_LOG_FORMAT="xml"
    )


@pytest.mark.parametrize("format", ["text", "json"])
def test_what_python_prints_becomes_lines_of_the_log(start_daemon, tmp_path, format):
    python = tmp_path / "python"
    python.write_text("#!/bin/sh\nprintf 'first\\n\\n\\033[31m%0600d' 0 >&2\nexit 3\n")
    python.chmod(0o755)
    daemon = start_daemon("--log-format", format, "--python", python)
    with Peer(daemon.socket) as peer:
        peer.error("propagate", {"op": "custom.op.default"})
    eventually(lambda: daemon.log.read_text().count("python: ") == 3)
    said = [m for m in messages(daemon.log.read_bytes(), format) if m.startswith("python: ")]
    assert said == ["python: first", r"python: \x1b[31m" + "0" * 507, "python: " + "0" * 93]
