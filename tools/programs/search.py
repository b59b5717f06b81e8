"""faiss: flat and inverted indices on the card find the neighbours that they find on the CPU."""

import faiss
import numpy as np

random = np.random.default_rng(0)
points, queries = random.random((400, 16), np.float32), random.random((5, 16), np.float32)
resources = faiss.StandardGpuResources()
resources.setTempMemory(32 << 20)
for kind in ("Flat", "IVF4,Flat", "IVF4,SQ8"):
    on_cpu = faiss.index_factory(16, kind)
    on_cpu.train(points)
    on_card = faiss.index_cpu_to_gpu(resources, 0, on_cpu)
    on_cpu.add(points), on_card.add(points)
    (ours, our_labels), (theirs, their_labels) = on_card.search(queries, 4), on_cpu.search(queries, 4)
    assert (our_labels == their_labels).all() and np.allclose(ours, theirs, atol=1e-2 if "SQ" in kind else 1e-5), kind
print("three kinds of index find the CPU's neighbours")
