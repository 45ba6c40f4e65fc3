"""Worker processes on loopback."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile


def free_addresses(count):
    with contextlib.ExitStack() as stack:
        return [
            f"127.0.0.1:{stack.enter_context(socket.create_server(('127.0.0.1', 0))).getsockname()[1]}"
            for _ in range(count)
        ]


@contextlib.contextmanager
def started(*commands):
    """One process for each command. Several form a cluster. Those still running at the end are killed."""
    cluster, processes = {"worker": free_addresses(len(commands))}, []
    try:
        for index, command in enumerate(commands):
            config = {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})}
            environment = os.environ | {"no_proxy": "127.0.0.1"} | (config if len(commands) > 1 else {})
            log = tempfile.TemporaryFile("w+")  # noqa: SIM115
            processes.append(
                subprocess.Popen([sys.executable, *map(str, command)], env=environment, stdout=log, stderr=log)
            )
            processes[-1].log = log
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.wait()
            process.log.close()


def output(process):
    process.log.seek(0)
    return process.log.read()


def finish(*commands):
    """Runs the commands to their end, and returns what each printed."""
    with started(*commands) as processes:
        for process in processes:
            assert process.wait(400) == 0, output(process)[-3000:]
        return [output(process) for process in processes]
