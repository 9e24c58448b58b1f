"""Client library and webhook verifier for Setline."""

from . import models
from ._client import Setline
from ._encoding import RawJson
from ._verify import verify
from .errors import (
    ApiError,
    AuthenticationError,
    ConflictError,
    ForbiddenError,
    InvalidRequestError,
    NetworkError,
    NotFoundError,
    RateLimitError,
    RequestTimeoutError,
    ServerError,
    SetlineError,
    VerificationError,
)
from .paging import Listing, Page

__all__ = [
    "ApiError",
    "AuthenticationError",
    "ConflictError",
    "ForbiddenError",
    "InvalidRequestError",
    "Listing",
    "NetworkError",
    "NotFoundError",
    "Page",
    "RateLimitError",
    "RawJson",
    "RequestTimeoutError",
    "ServerError",
    "Setline",
    "SetlineError",
    "VerificationError",
    "models",
    "verify",
]
