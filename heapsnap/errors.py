"""The one exception that users are meant to see."""


class HeapsnapError(Exception):
    """Its message is one sentence that gives the cause and the next step."""

    exit_status = 2
