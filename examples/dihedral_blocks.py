"""Sparsity over a dihedral group: deeper networks use fewer of its representations."""

import matplotlib.pyplot as plt
import numpy as np

import ibfast as ib

group = ib.groups.dihedral(16)
X, y = ib.datasets.make_separable(6, len(group))

used = {}
figure, axes = plt.subplots(1, 3, sharey=True, figsize=(10, 3), layout="constrained")
for depth, ax in enumerate(axes, 1):
    result = ib.compare(ib.GroupConvolutional(group, depth), X, y)
    print(result)
    used[depth] = np.sum([bar.get_height() > 1e-4 for bar in ib.plot.blocks(result, ax=ax).patches])
    ax.set_title(f"depth {depth}: {used[depth]} of 11 blocks")
    ax.label_outer()
plt.savefig("dihedral_blocks.png")
