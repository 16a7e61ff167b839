"""The one error that every failed call to the API becomes."""


class ApiError(Exception):
    """A request failed. The message is one printable line and holds no credential.

    `status` is the HTTP status, or None where no reply came: a network fault, a deadline,
    or credentials that could not be had.
    """

    def __init__(
        self, message: str, status: int | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
