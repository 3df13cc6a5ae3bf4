"""Figures that were measured on release 0.1, apart from the suite, and that its pages quote.

When the suite learns to measure one of these, delete it here.
"""

# The work, the peer, and the speed-up.
LOSSES = [
    ("Whole models under `torch.compile`: each call breaks the graph †", "Inductor", "0.04–0.10×"),
]

DETAILS = """
## Measured on release 0.1

The project took these figures on an H200, apart from the suite. No command in the repository
repeats them yet. Compare only within one table.

### Whole models in PyTorch

µs a step in bf16, with PyTorch 2.11, the classes of `transformers` and a static cache of 256.
"Rewritten" layers have packed Q, K and V. With byoblas, each is two graphs with stable weights
behind a custom operator, which the package does not provide: about 70 lines for a model.

| Variant | Llama 1B, batch 1 | Batch 8 | Batch 32 | GPT-2 | BERT, 1×128 |
|---|---|---|---|---|---|
| Inductor, in a CUDA graph | 1371 | 1547 | 2096 | 461 | 541 |
| Rewritten, in plain PyTorch | 1162 | 1321 | 1878 | 453 | 450 |
| Rewritten, with byoblas | 955 | 1098 | 1898 | 279 | 453 |
| byoblas called directly, with its graph breaks | 13793 | – | – | 10943 | – |
"""
