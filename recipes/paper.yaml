# The TreeSpecViT paper's protocol, for those who have its data as a folder of species folders:
#     treescout train recipes/paper.yaml --data DIR --out runs/paper
# and likewise `compare` for its Table 4 and `ablate` for its Table 6. The paper gives no input size or schedule, so
# those are ours.
network: treespecvit
licence: as the data's
architecture: {variant: xs}
pretrained: true  # or a .safetensors file of timm's mobilevit_xs.cvnets_in1k
input_px: 224
crop_gsd_m: 0.03
schedule: {steps: 3000, batch: 32, learning_rate: 0.0005}
labels:
  path: SZUTreeDataset  # or NJFUDataset
  licence: as its makers state
  credit: Hyperspectral Imaging Laboratory, Shenzhen University
  split: random  # as in its section 4.1; `groups` does not let neighbouring crowns leak
  validation: 0.1
  test: 0.1
