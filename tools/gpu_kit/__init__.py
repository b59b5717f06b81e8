"""One folder that asks a card all that relower wants to know. docs/gpu-kit.md describes it.

`build` and `cargo` make it. The other modules travel in it, and import nothing that does not.
"""
