"""Checks a webhook request's signature."""

import base64
import hmac
import re
import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

from .errors import VerificationError

_STANDARD_SECRET = re.compile(r"whsec_((?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}={0,2}|[A-Za-z0-9+/]{3}=?)?)")


class Headers(Protocol):
    """A dictionary, or any framework's `request.headers`."""

    def items(self) -> Iterable[tuple[str, str]]: ...


class _Claim(NamedTuple):
    timestamp: str
    signatures: list[str]
    sign: Callable[[str], str]


def verify(
    body: bytes | str,
    headers: Headers,
    secrets: str | Sequence[str],
    *,
    tolerance: float = 300,
    brand: str = "Setline",
    now: float | None = None,
) -> None:
    """Raise `VerificationError` unless one of the secrets signed the request within `tolerance` seconds of now.

    `body` is the request's body as it arrived, before any parsing. `brand` names the `X-<brand>-Signature` header.
    """
    if not isinstance(body, bytes | bytearray | str):
        raise TypeError("pass the body unparsed")
    secrets = [secrets] if isinstance(secrets, str) else secrets
    if not secrets or not all(secrets):
        raise ValueError("a signing secret is missing")

    content = _to_bytes(body) if isinstance(body, str) else body
    named = {name.lower(): value.strip() for name, value in headers.items()}
    # The standard signature decides when it is there, because it also covers the id.
    claim = _standard(named, "webhook", content) or _standard(named, "svix", content) or _branded(named, brand, content)
    if not claim:
        raise VerificationError(f"there is no webhook-signature or X-{brand}-Signature header")

    now = time.time() if now is None else now
    if not re.fullmatch("[0-9]+", claim.timestamp) or abs(now - float(claim.timestamp)) > tolerance:
        raise VerificationError(f"the timestamp is not within {tolerance} s of now")
    expected = [claim.sign(secret.strip() if secret.strip().startswith("whsec_") else secret) for secret in secrets]
    if not any(
        hmac.compare_digest(_to_bytes(given), right.encode()) for given in claim.signatures for right in expected
    ):
        raise VerificationError("no signature matches the body and the secret")


def _standard(headers: dict[str, str], prefix: str, body: bytes) -> _Claim | None:
    message, timestamp, signature = (headers.get(f"{prefix}-{word}", "") for word in ("id", "timestamp", "signature"))

    def sign(secret: str) -> str:
        encoded = _STANDARD_SECRET.fullmatch(secret)
        key = base64.b64decode(encoded[1] + "==") if encoded else secret.encode()
        digest = hmac.digest(key, _to_bytes(f"{message}.{timestamp}.") + body, "sha256")
        return f"v1,{base64.b64encode(digest).decode()}"

    return _Claim(timestamp, signature.split(), sign) if message or signature else None


def _branded(headers: dict[str, str], brand: str, body: bytes) -> _Claim | None:
    header = headers.get(f"x-{brand.lower()}-signature", "")
    parts = [part.strip() for part in header.split(",")]
    timestamp = next((part[2:] for part in parts if part.startswith("t=")), "")

    def sign(secret: str) -> str:
        return f"v1={hmac.digest(secret.encode(), f'{timestamp}.'.encode() + body, 'sha256').hex()}"

    return _Claim(timestamp, parts, sign) if header else None


def _to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
