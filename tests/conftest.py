import gc
import os
import signal
from pathlib import Path

import jax
import pytest
from hypothesis import HealthCheck, settings

import text2array_jax as t2a

jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_disable_most_optimizations", True)  # tests compile much and compute little
gc.set_threshold(50_000)  # or Python scans the corpora and tokenizers over and over

# A process inherits how signals are set: a shell starts a background job with SIGINT ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, exit statuses are lost
signal.pthread_sigmask(signal.SIG_SETMASK, [])

settings.register_profile(
    "quick",
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("brief", settings.get_profile("quick"), max_examples=10)
settings.register_profile(
    "thorough", settings.get_profile("quick"), max_examples=1500, derandomize=False
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(scope="session")
def corpora():
    """The folder of real corpora. Without it a test skips, except in CI."""
    folder = Path(os.environ.get("T2A_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"no corpora at {folder}: set T2A_DATA")
    return folder.resolve()


@pytest.fixture(scope="session")
def ewt(corpora):
    """The sentences of the English Web Treebank: dev, then test."""
    return list(t2a.read(corpora / "ud_english_ewt" / "*.conllu"))


@pytest.fixture(scope="session")
def compiled_names():
    """One listener serves all tests, as older releases of JAX cannot remove one."""
    names = []

    def listen(event, seconds, **details):
        if event == "/jax/core/compile/backend_compile_duration":
            names.append(details["fun_name"])

    jax.monitoring.register_event_duration_secs_listener(listen)
    return names


@pytest.fixture
def compilations(compiled_names):
    """A list that gets the name of each function that XLA compiles."""
    compiled_names.clear()
    return compiled_names
