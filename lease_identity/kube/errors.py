"""The error that is raised for every failed API call."""


class ApiError(Exception):
    """A request failed. The message is one printable line and never contains a credential.

    `status` is the HTTP status. It is None if there was no reply: after a network failure, after a
    timeout, or if we could not get credentials.
    """

    def __init__(
        self, message: str, status: int | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
