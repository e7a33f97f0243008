"""The `shardprop` command against the daemon, and against stand-ins that misbehave."""

import ctypes
import json
import os
import select
import signal
import subprocess

import pytest


def mm(rows):
    args = [{"size": size, "dtype": "float32"} for size in ([rows, 16], [16, 4])]
    return {"op": "aten.mm.default", "args": args}


def test_the_daemon_and_the_embedded_core_print_the_same(query, daemon):
    requests = [mm(rows) for rows in range(-1, 1000)]
    replies = query(requests, ["--socket", daemon.socket])
    assert replies == query(requests)
    assert [reply["outputs"][0]["size"][0] for reply in replies[1:]] == list(range(1000))


def test_order_is_kept_and_busy_is_retried(query, stand_in):
    refusals, batches = {}, []

    def respond(calls):
        batches.append(len(calls))
        answers = []
        for _, number, _, [request] in reversed(calls):
            rows = request["args"][0]["size"][0]
            refusals[rows] = refusals.get(rows, 0) + 1
            busy = refusals[rows] <= rows % 3
            error = {"code": "busy", "message": "full"} if busy else None
            answers.append([1, number, error, None if busy else {"rows": rows}])
        return answers

    with stand_in(respond) as path:
        replies = query([mm(rows) for rows in range(300)], ["--socket", path])
    assert replies == [{"rows": rows} for rows in range(300)]
    assert max(batches) <= 64


def test_a_daemon_that_leaves_is_an_error(shardprop, stand_in):
    with stand_in(lambda calls: None) as path:
        done = shardprop("query", "--socket", path, input=json.dumps(mm(1)))
    assert (done.returncode, done.stdout) == (1, "")
    assert "closed the connection" in done.stderr


@pytest.mark.parametrize("embedded", [False, True])
def test_each_answer_comes_before_the_next_request(build, daemon, embedded):
    flags = ["--embedded"] if embedded else ["--socket", daemon.socket]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([build / "shardprop", "query", *flags], **pipes) as process:
        for rows in range(3):
            process.stdin.write(json.dumps(mm(rows), indent=rows or None).encode() + b"\n")
            assert select.select([process.stdout], [], [], 60)[0]
            assert json.loads(process.stdout.readline())["outputs"][0]["size"] == [rows, 4]
    assert process.returncode == 0


def test_only_an_unnamed_socket_falls_back_to_the_embedded_core(shardprop, tmp_path):
    (tmp_path / "requests").write_text(json.dumps(mm(1)))
    assert '"tier":"native"' in shardprop("query", tmp_path / "requests").stdout
    missing = os.environ["XDG_RUNTIME_DIR"] + "/missing"
    for done in (
        shardprop("query", "--socket", missing),
        shardprop("query", env={**os.environ, "SHARDPROP_SOCKET": missing}),
        shardprop("stats"),
    ):
        assert done.returncode == 1 and "no daemon listens" in done.stderr


def test_ops(shardprop, daemon):
    listed = json.loads(shardprop("ops", "--json", "--socket", daemon.socket).stdout)
    assert {"op": "aten.mm.default", "metadata": True, "sharding": True} in listed
    table = [line.split() for line in shardprop("ops", "aten.mm.default").stdout.splitlines()]
    assert table[1:] == [["yes", "yes", "aten.mm.default"], ["1", "1", "of", "1", "ops"]]


@pytest.mark.parametrize(
    ("arguments", "status", "text"),
    [
        (["--version"], 0, "shardprop 0."),
        (["--help"], 0, "query"),
        (["query", "--help"], 0, "--embedded"),
        ([], 2, "Usage"),
        (["qeury"], 2, "did you mean 'query'"),
        (["query", "--fast"], 2, "unknown flag --fast"),
        (["query", "--socket"], 2, "a value is missing after --socket"),
        (["query", "--socket", "s", "--embedded"], 2, "exclude each other"),
        (["query", "a", "b"], 2, "unexpected argument b"),
        (["query", "no-such-file"], 1, "cannot read no-such-file"),
        (["query", "--socket", "s" * 108], 1, "too long"),
    ],
)
def test_command_line(shardprop, arguments, status, text):
    done = shardprop(*arguments)
    assert done.returncode == status
    assert text in (done.stderr if status else done.stdout)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a socket away")
def test_a_strangers_socket_is_refused_unless_shared(shardprop, start_daemon):
    path = start_daemon().socket
    os.chown(path, 65534, os.getegid())
    os.chmod(path, 0o600)
    done = shardprop("stats", "--socket", path)
    assert done.returncode == 1 and "owned by user 65534" in done.stderr
    os.chmod(path, 0o660)
    assert shardprop("stats", "--socket", path).returncode == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_another_users_default_folder_means_the_embedded_core(shardprop, tmp_path):
    os.chown(tmp_path, 65534, 65534)
    tmp_path.chmod(0o700)

    def lose_the_right_to_enter():
        for capability in (1, 2):  # CAP_DAC_OVERRIDE and CAP_DAC_READ_SEARCH
            assert not ctypes.CDLL(None).prctl(24, capability, 0, 0, 0)  # PR_CAPBSET_DROP

    options = {
        "env": os.environ | {"XDG_RUNTIME_DIR": str(tmp_path)},
        "preexec_fn": lose_the_right_to_enter,
    }
    done = shardprop("explain", "t", "f32[2,3]", **options)
    assert (done.returncode, done.stderr) == (0, "") and "float32[3,2]" in done.stdout
    assert "Permission denied" in shardprop("stats", **options).stderr


def test_it_says_that_it_waits_for_a_stopped_daemon_and_gives_up(shardprop, start_daemon):
    daemon = start_daemon()
    daemon.process.send_signal(signal.SIGSTOP)
    done = shardprop("explain", "--socket", daemon.socket, "t", "f32[2,3]")
    waiting, given_up = done.stderr.splitlines()
    assert done.returncode == 1 and "waiting" in waiting and "does not answer" in given_up


def test_it_waits_on_for_a_daemon_that_is_only_slow(shardprop, stand_in):
    held = []

    def respond(calls):
        held.extend(calls)
        return [[1, call[1], None, {"method": call[2]}] for call in held[::-1]] if held[1:] else []

    with stand_in(respond) as path:
        done = shardprop("query", "--socket", path, input=json.dumps(mm(1)))
    assert (done.returncode, json.loads(done.stdout)) == (0, {"method": "propagate"})


def test_it_says_that_the_daemon_is_busy(shardprop, stand_in):
    errors = [None] + [{"code": "busy", "message": "no room"}] * 12
    with stand_in(lambda calls: [[1, calls[0][1], errors.pop(), None if errors else {}]]) as path:
        done = shardprop("query", "--socket", path, input=json.dumps(mm(1)))
    assert (done.stdout, done.stderr.count("the daemon is busy")) == ("{}\n", 1)
