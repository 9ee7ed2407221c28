# The paper's Table 6 on the eight main species of IDTReeS, small enough for a laptop:
#     treescout ablate recipes/ablation.yaml --data DIR --out runs/ablation --seeds 5
network: treespecvit
licence: CC-BY-4.0
architecture: {variant: lite}
input_px: 64
schedule: {steps: 200, batch: 32, learning_rate: 0.002}
labels:
  path: species/idtrees/crops.csv
  licence: CC-BY-4.0
  credit: IDTReeS 2020 competition; NEON field crews
  min_trees: 40
  validation: 0.05
  test: 0.25
