"""Celery as the transport. Leases and results are Moot's own: a message may be lost or doubled."""

import os
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import quote

from celery import Celery
from celery.worker import state
from kombu.entity import Queue
from kombu.exceptions import OperationalError
from redis import RedisError

from moot_orchestrator.store.redis_link import PREFIX, TIMEOUT_SECONDS, Link, RedisAway
from moot_worker.cluster.logs import note_bug

TASK = "moot.step"


class Tasks:
    def __init__(
        self, link: Link, secure: bool, queues: Iterable[str], perform: Callable[[str, str], None]
    ) -> None:
        # These variables override Celery's configuration, and would be another project's.
        for name in [name for name in os.environ if name.startswith("CELERY_")]:
            del os.environ[name]
        self._app = Celery("moot", fixups=[])
        self._app.set_default()  # The pool's threads look the task up there.
        broker = _broker(link, secure)
        transport = broker.pop("broker_transport_options", {})
        self._app.conf.update(
            **broker,
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
            broker_transport_options={
                "global_keyprefix": f"{PREFIX}celery:",
                # No visibility timeout: it would run a long turn twice.
                "ack_emulation": False,
                "priority_steps": [0],
                "socket_timeout": TIMEOUT_SECONDS,
                "socket_connect_timeout": TIMEOUT_SECONDS / 2,
                "max_retries": 0,
                **transport,
            },
            # A queue is a list that needs no declaring, and a full Redis would refuse that.
            task_queues=[
                Queue(name, routing_key=name, no_declare=True)  # type: ignore[no-untyped-call]
                for name in queues
            ],
            accept_content=["json"],
            task_acks_late=True,
            task_ignore_result=True,
            task_publish_retry_policy={"max_retries": 1, "interval_start": 0},
            worker_prefetch_multiplier=1,
            worker_disable_prefetch=True,
            worker_enable_prefetch_count_reduction=False,
            worker_enable_remote_control=False,
            worker_cancel_long_running_tasks_on_connection_loss=False,
        )

        def step(run_id: str, step_id: str) -> None:
            try:
                perform(run_id, step_id)
            except Exception as error:  # Its lease runs out, and it is sent again.
                note_bug("step failed", error, run=run_id, step=step_id)

        self._app.task(step, name=TASK, shared=False)

    def publish(self, queue: str, run_id: str, step_id: str) -> None:
        try:
            self._app.send_task(TASK, (run_id, step_id), queue=queue, ignore_result=True)
        except (OperationalError, RedisError, OSError) as error:
            raise RedisAway("Cannot publish a step; it is sent again after a lease.") from error

    def consume(self, slots: int, ready: Callable[[], None]) -> bool:
        """Perform steps until `drain` is called and they have ended. False if Celery failed."""
        worker = self._app.WorkController(
            pool_cls="threads",
            concurrency=slots,
            ready_callback=lambda consumer: ready(),
            without_mingle=True,
            without_gossip=True,
            without_heartbeat=True,
        )
        worker.start()
        return not worker.exitcode

    def drain(self) -> None:
        state.should_stop = 0

    def close(self) -> None:
        self._app.pool.force_close_all()


def _broker(link: Link, secure: bool) -> dict[str, Any]:
    """The store's address as Celery settings, which differ for sockets, Sentinel and TLS."""
    options = link.options
    login = ":".join(quote(options.get(part) or "", safe="") for part in ("username", "password"))
    database = options.get("db", 0)
    if "path" in options:
        path = quote(options["path"])
        return {"broker_url": f"redis+socket://{login}@{path}?virtual_host={database}"}
    if primary := link.primary:
        urls = (f"sentinel://{login}@{_address(*each)}/{database}" for each in primary.sentinels)
        transport = {"master_name": primary.name, "sentinel_kwargs": primary.sentinel_options}
        return {"broker_url": ";".join(urls), "broker_transport_options": transport}
    address = _address(options.get("host", "localhost"), options.get("port", 6379))
    # Left to itself, Celery does not check the server's certificate.
    tls = {"ssl_cert_reqs": "required"} | {k: v for k, v in options.items() if k.startswith("ssl_")}
    return {"broker_url": f"redis://{login}@{address}/{database}", "broker_use_ssl": secure and tls}


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
