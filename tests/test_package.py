import importlib
import inspect
import pkgutil
import subprocess
import sys

import text2array

import text2array_jax as t2a


def test_only_the_api_is_exported():
    names = {name for name in vars(t2a) if not name.startswith("_")}
    assert names - {"batches", "iterators", "samples", "vocab"} == set(t2a.__all__)


def test_the_modules_of_text2array_exist_with_their_names():
    for module in pkgutil.iter_modules(text2array.__path__):
        theirs, ours = (
            importlib.import_module(f"{p.__name__}.{module.name}") for p in (text2array, t2a)
        )
        defined = {n for n, own in vars(theirs).items() if inspect.getmodule(own) is theirs}
        assert defined <= set(ours.__all__)
        assert all(getattr(ours, name) is getattr(t2a, name) for name in ours.__all__)


def test_the_source_of_every_class_and_function_can_be_shown():
    for name in t2a.__all__:
        if getattr(value := getattr(t2a, name), "__module__", "").startswith(t2a.__name__):
            assert f" {name}" in inspect.getsource(value)


def test_host_work_starts_no_backend_and_imports_no_extra():
    program = """
import sys
from jax._src.xla_bridge import backends_are_initialized
import text2array_jax as t2a

samples = t2a.synthetic("sentences", 20)
data = t2a.Schema(text=t2a.Text(eos="e"), label=t2a.Label()).fit(samples).encode(samples)
loader = t2a.DataLoader(t2a.pack(data, 16), 4, shuffle=True, device=False)
for batch in loader:
    batch.mask("text", specials=False), batch.positions("text"), batch.attention_mask("text")
t2a.DataLoader(data, 4, bucket_by="text").report(), loader.state_dict(), data.stats()
assert not backends_are_initialized()
extras = {"pyarrow", "tokenizers", "jinja2", "mido", "distributed", "matplotlib"}
assert not extras & set(sys.modules)

sys.modules["tokenizers"] = None
try:
    t2a.Subwords("a/model")
except ImportError as error:
    print(error)
"""
    assert "'subwords' extra" in subprocess.check_output([sys.executable, "-c", program], text=True)
