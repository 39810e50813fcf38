"""Runs one command on any backend, handling its input, output cap, deadline and stop."""

import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import IO, Protocol, cast

from moot_sandbox.interface import CommandResult, Conversation, Ending

KILLED = 137
TICK = 0.25
GRACE = 0.25
"""Seconds that a command has to exit by itself once its conversation is over."""
CHUNK = 2**16
# The second read returns when the owner's end of the pipe closes, even through kill -9.
GUARD = 'read -r group || exit; read -r _; kill -s KILL -- "-$group"'
# The command waits for a first line of input, which comes only once the guard knows the group.
GATE = 'read -r _ && exec "$@"'


class ConversationError(Exception):
    """Wraps an exception of the caller's, so that a backend does not handle it as its own."""


class Process(Protocol):
    """A started command. The streams are unbuffered, and the supervisor closes them."""

    stdin: IO[bytes]
    stdout: IO[bytes]
    stderr: IO[bytes]

    def wait(self, seconds: float) -> int | None:
        """The exit code, or None if it still runs."""

    def end(self) -> None:
        """Kill whatever is left of it, and wait until that is gone. May be called twice."""


def pipe() -> tuple[IO[bytes], IO[bytes]]:
    reader, writer = os.pipe()
    return os.fdopen(reader, "rb", 0), os.fdopen(writer, "wb", 0)


def supervise(
    process: Process,
    stdin: bytes | Conversation,
    deadline: float,
    max_output: int,
    stop: threading.Event,
) -> CommandResult:
    with ExitStack() as cleanup:
        cleanup.enter_context(process.stdout)
        cleanup.enter_context(process.stderr)
        cleanup.callback(process.end)
        if isinstance(stdin, bytes):
            conversation, sink, pending = None, process.stdin, bytearray(stdin)
        else:
            conversation = _ConversationThread(stdin, process.stdin)
            sink, pending = conversation.feed, bytearray()
        cleanup.enter_context(sink)
        streams = _Streams(process, sink, pending, max_output, echo=conversation is not None)

        def interruption() -> Ending | None:
            if streams.flooded:
                return "flooded"
            if stop.is_set():
                return "stopped"
            return "timed_out" if time.monotonic() >= deadline else None

        code = None
        while code is None and not (ended := interruption()):
            if streams.reading:
                streams.pump(TICK)
                code = process.wait(0)
            else:
                code = process.wait(TICK)
            if code is None and conversation and time.monotonic() > conversation.finished + GRACE:
                code = 0
        process.end()
        while streams.reading and not streams.flooded and streams.pump(TICK):
            pass

        if conversation:
            # The command may have exited before the conversation read all of its output.
            while streams.writing and not (ended := ended or interruption()):
                streams.pump(TICK)
            sink.close()
            conversation.join(GRACE)
            while conversation.is_alive() and not (ended := ended or interruption()):
                conversation.join(TICK)
            if conversation.error and not ended and not streams.flooded:
                raise ConversationError(conversation.error)
        return CommandResult(
            KILLED if code is None else code,
            bytes(streams.stdout[:max_output]),
            bytes(streams.stderr[:max_output]),
            ended or ("flooded" if streams.flooded else "exited"),
        )


class _Streams:
    """Collects both outputs and writes `pending` to `sink`, without ever blocking on either."""

    def __init__(
        self, process: Process, sink: IO[bytes], pending: bytearray, cap: int, *, echo: bool
    ) -> None:
        self.stdout, self.stderr = bytearray(), bytearray()
        self.reading = {process.stdout: self.stdout, process.stderr: self.stderr}
        self._sink, self._pending, self._cap = sink, pending, cap
        self._echoed = process.stdout if echo else None
        os.set_blocking(sink.fileno(), False)

    @property
    def flooded(self) -> bool:
        return max(len(self.stdout), len(self.stderr)) > self._cap

    @property
    def writing(self) -> bool:
        return bool(self._pending) and not self._sink.closed

    def pump(self, seconds: float) -> bool:
        """Read and write whatever is ready, and return whether anything was."""
        if not self._pending and self._echoed not in self.reading:
            self._sink.close()
        with selectors.PollSelector() as selector:
            for source in self.reading:
                selector.register(source, selectors.EVENT_READ, source)
            if self.writing:
                selector.register(self._sink, selectors.EVENT_WRITE, self._sink)
            ready = [key.data for key, _ in selector.select(seconds)]
        for stream in ready:
            if stream is self._sink:
                self._write()
            elif chunk := stream.read(CHUNK):
                self.reading[stream] += chunk
                if stream is self._echoed:
                    self._pending += chunk
            else:
                del self.reading[stream]
        return bool(ready)

    def _write(self) -> None:
        try:
            del self._pending[: self._sink.write(self._pending[:CHUNK]) or 0]
        except ConnectionError:
            self._sink.close()


class _ConversationThread(threading.Thread):
    """A conversation, in a thread of its own so that it cannot hold up the deadline."""

    def __init__(self, conversation: Conversation, stdin: IO[bytes]) -> None:
        super().__init__(daemon=True)
        reader, writer = os.pipe()
        self.feed: IO[bytes] = os.fdopen(writer, "wb", 0)
        self.finished = float("inf")
        self.error: BaseException | None = None
        self._conversation, self._reader = conversation, reader
        with stdin:
            self._writer = os.dup(stdin.fileno())
        self.start()

    def run(self) -> None:
        try:
            with (
                # A command that hangs up has failed, and its result says how.
                suppress(BrokenPipeError),
                os.fdopen(self._writer, "wb", 0) as stdin,
                os.fdopen(self._reader, "rb") as stdout,
            ):
                self._conversation(stdin, stdout)
        except BaseException as error:
            self.error = error
        self.finished = time.monotonic()


def start_guard(script: str, *arguments: str, env: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    """A shell that outlives this process, and sees its input end when this process does."""
    return subprocess.Popen(
        ["/bin/sh", "-c", script, "guard", *arguments],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=env,
        cwd="/",
        start_new_session=True,
    )


class ProcessGroup:
    """A process group on this machine that does not outlive its owner."""

    def __init__(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        cwd: str = "/",
        pass_fds: Sequence[int] = (),
    ) -> None:
        self._guard = start_guard(GUARD, env={})
        try:
            # A session of its own also keeps the command away from the user's terminal.
            self.leader = subprocess.Popen(
                ["/bin/sh", "-c", GATE, "sandbox", *argv],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=env,
                cwd=cwd,
                pass_fds=pass_fds,
                start_new_session=True,
            )
        except BaseException:
            self._guard.communicate()
            raise
        cast(IO[bytes], self._guard.stdin).write(b"%d\n" % self.leader.pid)
        self.stdin = cast(IO[bytes], self.leader.stdin)
        with suppress(BrokenPipeError):  # It has died already, and its exit code says how.
            self.stdin.write(b"\n")
        self.stdout = cast(IO[bytes], self.leader.stdout)
        self.stderr = cast(IO[bytes], self.leader.stderr)

    def wait(self, seconds: float) -> int | None:
        try:
            code = self.leader.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        return code if code >= 0 else 128 - code

    def end(self) -> None:
        if self._guard.returncode is not None:
            return
        # macOS answers EPERM for a group that holds only zombies.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.leader.pid, signal.SIGKILL)
        self._guard.kill()
        self._guard.communicate()
        self.leader.wait()
