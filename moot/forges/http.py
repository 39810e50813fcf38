"""Calls to a forge's API: paging, rate limits and errors."""

import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Any, TypeVar

import httpx2
from pydantic import BaseModel, TypeAdapter, ValidationError

from moot.forges.base import Denied, ForgeError, Host, Missing, Unavailable, Unprocessable
from moot_orchestrator import VERSION

ATTEMPTS = 4
LONGEST_WAIT = 300
T = TypeVar("T")
_PASSING = ("SERVICE_UNAVAILABLE", "INTERNAL", "Something went wrong", "timedout")
"""How the type or the message of a GraphQL error starts, if the query itself is not at fault."""


class _Retryable(Unavailable):
    """The request had no effect, and may be sent again after `wait` seconds."""

    def __init__(self, message: str, wait: float) -> None:
        super().__init__(message)
        self.wait = wait


class _Answer(BaseModel):
    errors: list[dict[str, Any]] = []


class Api:
    def __init__(
        self,
        name: str,
        host: Host,
        notify: Callable[[str], None],
        token: Callable[[], str],
        headers: Mapping[str, str] | None = None,
        before_write: Callable[[], None] = lambda: None,
    ) -> None:
        self._name, self._host, self._notify, self._token = name, host, notify, token
        self._before_write, self.calls = before_write, 0
        self.sleep: Callable[[float], None] = time.sleep
        try:
            self._http = httpx2.Client(
                base_url=host.api,
                headers={"User-Agent": f"moot/{VERSION}", **(headers or {})},
                timeout=60,
                follow_redirects=True,
                verify=_ssl_context(),
                event_hooks={"request": [partial(_check_origin, name, host)]},
            )
        except httpx2.InvalidURL as error:
            raise ForgeError(f"{host.api_setting} is no URL: {error}.") from None

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, shape: type[T]) -> T:
        return self.parse(self.request("GET", path), shape)

    def pages(self, path: str, shape: type[T], size: int = 100) -> Iterator[T]:
        for response in self.responses(path, size):
            yield from self.parse(response, list[shape])  # type: ignore[valid-type]

    def responses(self, path: str, size: int = 100) -> Iterator[httpx2.Response]:
        """One for each page."""
        url: str | None = f"{path}{'&' if '?' in path else '?'}per_page={size}"
        while url:
            yield (response := self.request("GET", url))
            url = response.links.get("next", {}).get("url")

    def send(self, method: str, path: str, body: dict[str, Any], shape: type[T]) -> T:
        return self.parse(self.request(method, path, body), shape)

    def request(self, method: str, url: str, body: object = None) -> httpx2.Response:
        return self._retry(partial(self._request_once, method, url, body, method != "GET"))

    def graphql(self, query: str, **variables: object) -> httpx2.Response:
        return self._retry(partial(self._graphql_once, query, variables))

    def parse(self, response: httpx2.Response, shape: type[T]) -> T:
        try:
            parsed: T = _adapter(shape).validate_json(response.content)
        except ValidationError:
            raise ForgeError(
                f"The answer from {response.url} is not what {self._name}'s API gives. "
                f"Check {self._host.api_setting}."
            ) from None
        return parsed

    def _retry(self, once: Callable[[int], httpx2.Response]) -> httpx2.Response:
        for attempt in range(1, ATTEMPTS):
            try:
                return once(2**attempt)
            except _Retryable as error:
                self._notify(f"{self._name} is busy; trying again in {error.wait:.0f}s.")
                self.sleep(error.wait)
        return once(2**ATTEMPTS)

    def _graphql_once(self, query: str, variables: object, backoff: int) -> httpx2.Response:
        """GraphQL gives its errors with the status 200."""
        url, writes = f"{self._host.api.removesuffix('/v3')}/graphql", query.startswith("mutation")
        body = {"query": query, "variables": variables}
        response = self._request_once("POST", url, body, writes, backoff)
        if not (errors := self.parse(response, _Answer).errors):
            return response
        kind, message = str(errors[0].get("type")), str(errors[0].get("message"))
        problem = f"{self._name} refused a query: {message.rstrip('.')}."
        if kind.startswith("RATE_LIMIT"):
            raise self._limited(problem, _asked_wait(response) or 30 * backoff)
        if kind.startswith(_PASSING) or message.startswith(_PASSING):
            raise Unavailable(problem) if writes else _Retryable(problem, backoff / 2)
        raise Denied(problem)

    def _limited(self, problem: str, wait: float) -> Unavailable:
        problem += f" Try again in {wait / 60:.0f} min."
        if not self._host.signs_in:
            problem += f" Set {self._host.token_env} for a higher limit."
        return _Retryable(problem, wait) if wait <= LONGEST_WAIT else Unavailable(problem)

    def _request_once(
        self, method: str, url: str, body: object, writes: bool, backoff: int
    ) -> httpx2.Response:
        host, token = self._host, self._token()
        if writes:
            self._before_write()
        self.calls += 1
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            response = self._http.request(method, url, json=body, headers=headers)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise Unavailable(
                f"Cannot reach {host.api}: {error}. Check the network and {host.api_setting}."
            ) from None
        if response.is_success:
            return response
        status, message = response.status_code, _message(response)
        problem = f"{self._name} answered {status} to {method} {response.url.path}: {message}."
        if (wait := _rate_limit(response, message, backoff)) is not None:
            raise self._limited(problem, wait)
        if status >= 500 or status == 409:
            problem += " Try again later."
            # A POST that failed in this way may still have taken effect.
            unsafe = writes and method == "POST"
            raise Unavailable(problem) if unsafe else _Retryable(problem, backoff / 2)
        if status in (400, 422):
            raise Unprocessable(problem)
        if status == 401:
            remedy = f"Set {host.token_env} to a valid token."
        elif writes:
            wanted = "commit statuses" if "/statuses/" in url else "pull requests"
            remedy = f"The token needs write access to {wanted}."
        elif token:
            remedy = "Check the address, and that the token may read this repository."
        else:
            remedy = f"Check the address; a private repository needs {host.token_env}."
        raise (Missing if status == 404 else Denied)(f"{problem} {remedy}")


@cache
def _ssl_context() -> ssl.SSLContext:
    """Shared, as each holds most of a megabyte of certificates that the collector does not see."""
    return httpx2.create_ssl_context()


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def _check_origin(name: str, host: Host, request: httpx2.Request) -> None:
    """Runs before every request, also one that a redirect or a Link header asks for."""
    url, own = request.url, httpx2.URL(host.api)
    if (url.scheme, url.netloc) != (own.scheme, own.netloc):
        raise ForgeError(
            f"{host.api} pointed to {url.scheme}://{url.netloc.decode()}, and Moot did "
            f"not follow. If {name} has moved there, set {host.api_setting}."
        )


def _message(response: httpx2.Response) -> str:
    try:
        problem = _adapter(dict[str, Any]).validate_json(response.content)
    except ValidationError:
        return response.reason_phrase
    words = str(problem.get("message") or problem.get("error") or response.reason_phrase)
    errors = problem["errors"] if isinstance(problem.get("errors"), list) else []
    details = [str(e.get("message", e) if isinstance(e, dict) else e) for e in errors]
    return "; ".join([words.rstrip("."), *details])


def _rate_limit(response: httpx2.Response, message: str, backoff: int) -> float | None:
    """How many seconds to wait, or None if the response is not a rate limit."""
    if response.status_code == 422:  # How GitHub says that content is made too fast.
        return 30 * backoff if "submitted too quickly" in message else None
    if response.status_code not in (403, 429):
        return None
    if (wait := _asked_wait(response)) is not None:
        return wait
    return 30 * backoff if response.status_code == 429 or "rate limit" in message.lower() else None


def _asked_wait(response: httpx2.Response) -> float | None:
    headers = response.headers
    if (after := headers.get("retry-after", "")).isdecimal():
        return int(after)
    reset = headers.get("x-ratelimit-reset", "")
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(int(reset) - time.time(), 0) + 1
    return None
