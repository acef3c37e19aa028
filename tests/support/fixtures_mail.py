"""The fixture of the SMTP tests."""

import pytest


@pytest.fixture
def mail(airlock, origins):
    """Call it, to start a Mail. Afterwards its sandbox, if still there, is searched."""
    from support.mail import Mail

    made = []

    def start(*args, **keywords):
        made.append(Mail(airlock, origins, *args, **keywords))
        return made[-1]

    yield start
    for each in made:
        if each.sandbox.process.poll() is None:
            each.check_absence()
