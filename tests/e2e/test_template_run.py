"""Sandboxes of the namespace runtime on a template."""

import pytest


@pytest.mark.each_user
def test_runs_the_templates_programs(airlock, small_template):
    script = "id -un; python3 -c 'import ssl; print(6 * 7)'; curl --version >/dev/null; pwd"
    done = airlock.sh(script, "--runtime", "namespace", "--template", small_template, check=True)
    assert (done.stdout, done.stderr) == ("user\n42\n/home/user\n", "")
