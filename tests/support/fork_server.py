"""A program that imports Moot once, and then forks a `moot` command for each request.

Its standard input is a socket, on which each request is five descriptors: a file that holds the
arguments, environment and folder; a pipe for the answers; and the command's three streams. The
answers are two lines, the process id and later the exit code. `launch.py` is the other end.
"""

import atexit
import contextlib
import faulthandler
import gc
import importlib
import json
import os
import pkgutil
import select
import signal
import socket
import sys

PACKAGES = ("moot", "moot_worker", "moot_orchestrator", "moot_sandbox")
# Moot imports these only at the moment of use.
LIBRARIES = """
    celery.app.amqp celery.app.log celery.backends.base celery.concurrency.thread
    celery.loaders.app celery.worker.autoscale celery.worker.components celery.worker.consumer
    celery.worker.strategy kombu.transport.redis
    anyio._backends._asyncio genai_prices.data pydantic_ai.models.openai
    openai.resources.chat.completions.completions openai.resources.responses.responses
    chardet detect_secrets.core.plugins.util detect_secrets.plugins.keyword
    rich.table typer._adapters uvicorn.protocols.http.h11_impl
"""
# The models of OpenAI's library that a reply of the mock model is read into.
REPLY_MODELS = {"ChatCompletion", "Response", "ResponseOutputMessage", "ResponseUsage"}


def preload():
    names = LIBRARIES.split()
    for package in map(importlib.import_module, PACKAGES):
        found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.", lambda _: None)
        names += [module.name for module in found if module.name != "moot.__main__"]
    for name in names:
        # A broken module fails again in the commands that need it, where their tests show why.
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    build_models(importlib.import_module("pydantic").BaseModel)
    # This compiles the patterns of secrets.
    importlib.import_module("moot_orchestrator.masking").mask('password = "dummy-password"')


def build_models(base):
    """Else each process would build these validators anew, at their first use."""
    for model in base.__subclasses__():
        if model.__module__.startswith("moot") or model.__name__ in REPLY_MODELS:
            model.model_rebuild(raise_errors=False)
        build_models(model)


def serve():
    """Returns in each forked process, with its request. Exits when the tests hang up."""
    requests = socket.socket(fileno=os.dup(0))
    # A child's end wakes the loop through this pair.
    woken, waker = socket.socketpair()
    waker.setblocking(False)
    signal.set_wakeup_fd(waker.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    answers = {}
    while True:
        if woken in select.select([requests, woken], [], [])[0]:
            woken.recv(4096)
            report_exits(answers)
            continue
        _, descriptors, _, _ = socket.recv_fds(requests, 1, 5)
        if not descriptors:
            for pid in answers:
                os.kill(pid, signal.SIGKILL)
            os._exit(0)
        request, answer, *streams = descriptors
        if pid := os.fork():
            answers[pid] = answer
            tell(answer, pid)
            for descriptor in (request, *streams):
                os.close(descriptor)
            continue
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for each in (requests, woken, waker):
            each.close()
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        for descriptor in (answer, *answers.values(), *streams):
            os.close(descriptor)
        with os.fdopen(request) as file:
            return json.load(file)


def report_exits(answers):
    for pid in list(answers):
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            tell(answers[pid], os.waitstatus_to_exitcode(status))
            os.close(answers.pop(pid))


def tell(answer, number):
    with contextlib.suppress(BrokenPipeError):
        os.write(answer, b"%d\n" % number)


def become(args, env, cwd):
    """Set this process up as Python would have, had it been started for this command."""
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = args
    sys.stdin = sys.__stdin__ = os.fdopen(0, errors="surrogateescape", closefd=False)
    sys.stdout = sys.__stdout__ = os.fdopen(1, "w", errors="surrogateescape", closefd=False)
    sys.stderr = sys.__stderr__ = os.fdopen(2, "w", 1, errors="backslashreplace", closefd=False)
    faulthandler.enable()


def main():
    code = 1

    # Registered first, so it runs once the threads and all other handlers have ended. It spares
    # taking the modules apart, which costs more than most commands do.
    @atexit.register
    def leave():
        sys.stdout.flush()
        os._exit(code)

    gc.disable()
    preload()
    # Else each child's collector would touch, and so copy, every page of the server.
    gc.freeze()
    gc.enable()
    become(**serve())
    try:
        importlib.import_module("moot.cli").main()
        code = 0
    except SystemExit as ending:
        code = ending.code or 0


if __name__ == "__main__":
    main()
