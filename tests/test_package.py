import subprocess
import sys

import text2array_jax as t2a


def test_only_the_api_is_exported():
    assert {name for name in vars(t2a) if not name.startswith("_")} == set(t2a.__all__)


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
assert not {"pyarrow", "tokenizers", "mido", "distributed", "matplotlib"} & set(sys.modules)

sys.modules["tokenizers"] = None
try:
    t2a.Subwords("a/model")
except ImportError as error:
    print(error)
"""
    assert "'subwords' extra" in subprocess.check_output([sys.executable, "-c", program], text=True)
