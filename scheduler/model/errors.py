"""Failures that a caller can act on. A code, once published, never changes its meaning."""

from collections.abc import Mapping


class SchedulerError(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


class InvalidError(SchedulerError):
    """Input that cannot be used, with what is wrong by field path."""

    def __init__(self, errors: Mapping[str, str]) -> None:
        path, problem = next(iter(errors.items()))
        others = f" (and {len(errors) - 1} more)" if len(errors) > 1 else ""
        super().__init__("invalid", f"{path}: {problem}{others}")
        self.errors = errors


class NotFoundError(SchedulerError):
    def __init__(self, noun: str, id: str) -> None:
        super().__init__("not_found", f"there is no {noun} {id!r}")


class ConflictError(SchedulerError):
    """Sound input that the present state of the books rules out."""


class UnavailableError(SchedulerError):
    """The service cannot answer now. The same call may work later."""

    def __init__(self, message: str) -> None:
        super().__init__("unavailable", message)


class UnauthorizedError(SchedulerError):
    def __init__(self, message: str) -> None:
        super().__init__("unauthorized", message)


class ForbiddenError(SchedulerError):
    def __init__(self, message: str) -> None:
        super().__init__("forbidden", message)
