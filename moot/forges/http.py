"""Calls to a forge's API: paging, rate limits and errors."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import httpx2
from pydantic import TypeAdapter, ValidationError

from moot.forges.base import Denied, ForgeError, Host, Missing, Unavailable, Unprocessable
from moot_orchestrator import VERSION

ATTEMPTS = 4
LONGEST_WAIT = 300
T = TypeVar("T")


class _Retryable(Unavailable):
    """The request had no effect, and may be sent again after `wait` seconds."""

    def __init__(self, message: str, wait: float) -> None:
        super().__init__(message)
        self.wait = wait


class Api:
    def __init__(
        self,
        name: str,
        host: Host,
        notify: Callable[[str], None],
        token: Callable[[], str],
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self._name, self._host, self._notify, self._token = name, host, notify, token
        self.sleep: Callable[[float], None] = time.sleep
        try:
            self._http = httpx2.Client(
                base_url=host.api,
                headers={"User-Agent": f"moot/{VERSION}", **(headers or {})},
                timeout=60,
                follow_redirects=True,
                event_hooks={"request": [self._check_origin]},
            )
        except httpx2.InvalidURL as error:
            raise ForgeError(f"{host.api_setting} is no URL: {error}.") from None

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, shape: type[T]) -> T:
        return self.parse(self.request("GET", path), shape)

    def pages(self, path: str, shape: type[T]) -> Iterator[T]:
        url: str | None = f"{path}?per_page=100"
        while url:
            response = self.request("GET", url)
            yield from self.parse(response, list[shape])  # type: ignore[valid-type]
            url = response.links.get("next", {}).get("url")

    def send(self, method: str, path: str, body: dict[str, Any], shape: type[T]) -> T:
        return self.parse(self.request(method, path, body), shape)

    def request(self, method: str, url: str, body: object = None) -> httpx2.Response:
        for attempt in range(1, ATTEMPTS):
            try:
                return self._request_once(method, url, body, backoff=2**attempt)
            except _Retryable as error:
                self._notify(f"{self._name} is busy; trying again in {error.wait:.0f}s.")
                self.sleep(error.wait)
        return self._request_once(method, url, body, backoff=2**ATTEMPTS)

    def parse(self, response: httpx2.Response, shape: type[T]) -> T:
        try:
            return TypeAdapter(shape).validate_json(response.content)
        except ValidationError:
            raise ForgeError(
                f"The answer from {response.url} is not what {self._name}'s API gives. "
                f"Check {self._host.api_setting}."
            ) from None

    def _check_origin(self, request: httpx2.Request) -> None:
        """Runs before every request, also one that a redirect or a Link header asks for."""
        url, own = request.url, self._http.base_url
        if (url.scheme, url.netloc) != (own.scheme, own.netloc):
            raise ForgeError(
                f"{self._host.api} pointed to {url.scheme}://{url.netloc.decode()}, and Moot did "
                f"not follow. If {self._name} has moved there, set {self._host.api_setting}."
            )

    def _request_once(self, method: str, url: str, body: object, backoff: int) -> httpx2.Response:
        host, token = self._host, self._token()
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
        more = "" if token else f" Set {host.token_env} for a higher limit."
        if (wait := _rate_limit(response, message, backoff)) is not None:
            problem += f" Try again in {wait / 60:.0f} min.{more}"
            raise _Retryable(problem, wait) if wait <= LONGEST_WAIT else Unavailable(problem)
        if status >= 500 or status == 409:
            problem += " Try again later."
            # A POST that failed in this way may still have taken effect.
            raise Unavailable(problem) if method == "POST" else _Retryable(problem, backoff / 2)
        if status in (400, 422):
            raise Unprocessable(problem)
        if status == 401:
            remedy = f"Set {host.token_env} to a valid token."
        elif method != "GET":
            remedy = "The token needs write access to pull requests."
        elif token:
            remedy = "Check the address, and that the token may read this repository."
        else:
            remedy = f"Check the address; a private repository needs {host.token_env}."
        raise (Missing if status == 404 else Denied)(f"{problem} {remedy}")


def _message(response: httpx2.Response) -> str:
    try:
        problem = TypeAdapter(dict[str, Any]).validate_json(response.content)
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
    headers = response.headers
    if (after := headers.get("retry-after", "")).isdecimal():
        return int(after)
    reset = headers.get("x-ratelimit-reset", "")
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(int(reset) - time.time(), 0) + 1
    return 30 * backoff if response.status_code == 429 or "rate limit" in message.lower() else None
