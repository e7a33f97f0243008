"""What can be checked of the Kubernetes and Slurm examples without a cluster."""

import json
import os
import re

import kubernetes_validate
import pytest
import yaml

from tests.conftest import BUILD, ROOT
from tests.install.using import http_status, output, plain_environment, serving

PATH = f"{BUILD}:{os.defpath}"


def resources(name):
    return list(yaml.safe_load_all((ROOT / f"deploy/kubernetes/{name}.yaml").read_text()))


def container(file, name):
    """The container, with its pod's settings filled in."""
    pod = resources(file)[-1]["spec"]["template"]["spec"]
    [found] = [
        each for each in pod.get("initContainers", []) + pod["containers"] if each["name"] == name
    ]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    return found | {
        "env": {variable["name"]: variable["value"] for variable in found["env"]},
        "mounts": {mount["mountPath"]: volumes[mount["name"]] for mount in found["volumeMounts"]},
        "securityContext": pod["securityContext"] | found["securityContext"],
    }


@pytest.mark.parametrize("file", ["daemonset", "job", "sidecar"])
def test_the_manifests_fit_the_schemas_of_kubernetes(file):
    for resource in resources(file):
        kubernetes_validate.validate(resource, "1.29", strict=True)


@pytest.mark.parametrize(("daemons", "trainers"), [("daemonset", "job"), ("sidecar", "sidecar")])
def test_the_trainer_can_reach_the_daemons_socket(daemons, trainers):
    daemon, trainer = container(daemons, "shardpropd"), container(trainers, "trainer")
    path = daemon["env"]["SHARDPROP_SOCKET"]
    assert trainer["env"]["SHARDPROP_SOCKET"] == path
    assert trainer["mounts"][os.path.dirname(path)] == daemon["mounts"][os.path.dirname(path)]
    group = daemon["securityContext"]["runAsGroup"]
    assert f"--socket-group={group}" in daemon["command"]
    assert group in trainer["securityContext"]["supplementalGroups"]


@pytest.mark.parametrize("file", ["daemonset", "sidecar"])
def test_the_daemons_command_starts_and_its_probes_pass(file):
    spec = container(file, "shardpropd")
    command = [re.sub(r"group=\d+", f"group={os.getegid()}", word) for word in spec["command"]]
    probe = spec["livenessProbe"]["httpGet"]
    [port] = [port["containerPort"] for port in spec["ports"] if port["name"] == probe["port"]]
    assert spec["env"]["SHARDPROP_METRICS"] == f"0.0.0.0:{port}"

    with serving(*command, PATH=PATH, SHARDPROP_METRICS="127.0.0.1:0") as daemon:
        environment = plain_environment(PATH=PATH, SHARDPROP_SOCKET=daemon.socket)
        stats = json.loads(output(*spec["startupProbe"]["exec"]["command"], env=environment))
        assert http_status(daemon.log.read_text(), probe["path"]) == 200
    workers = stats["workers"]
    limit = int(spec["resources"]["limits"]["memory"].removesuffix("Gi")) << 30
    assert workers["limit"] * workers["memory_cap_bytes"] <= limit / 2


STAND_INS = {
    "srun": 'while [ "${1#-}" != "$1" ]; do shift; done; "$@" && "$@"',
    "torchrun": 'shardprop stats >/dev/null && printf "%s|" "$SHARDPROP_SOCKET" "$@" && echo',
}


def test_the_slurm_script_gives_each_node_a_daemon_for_the_length_of_the_job(tmp_path):
    for name, text in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    job = {"SLURM_JOB_ID": "71234", "SLURM_JOB_NUM_NODES": "2", "SLURM_CPUS_PER_TASK": "5"}
    environment = plain_environment(PATH=f"{tmp_path}:{PATH}", **job)
    printed = output("bash", ROOT / "deploy/slurm/train.sbatch", "my model.py", env=environment)
    first, second = (line.split("|")[:-1] for line in printed.splitlines())
    assert first[0] != second[0] and not os.path.exists(first[0])
    assert first[1:] == second[1:]
    assert {"--nnodes=2", "--nproc-per-node=4", "my model.py"} <= set(first)
