# For `treescout label`: canopy and missing crowns for the partly labelled sets, with nothing from Bonn.
teacher:
  name: facebook/dinov2-small
  licence: Apache-2.0
  credit: Meta AI
  schedule: {steps: 500, batch: 16, learning_rate: 0.004, weight_decay: 0.1, optimiser: muon}
  threshold: 0.42
data:
  - path: crowns/neon-partial
    licence: CC-BY-4.0
    credit: NEON imagery; labels from Roboflow's Tree-Top-View
    validation_sites: [BLAN, HARV, JERC]
    labels: runs/outlines
    share: 0.4
    background_weight: 0.3
  - path: crowns/neon-yellowstone
    licence: CC-BY-4.0
    credit: NEON imagery, labelled by the Weecology lab
    validation: 0.2
    labels: runs/outlines
    share: 0.1
  - path: crowns/oil-palm
    licence: CC-BY-4.0
    credit: Roboflow's palm tree detection v2, by seipppp
    validation: 0
    share: 0.03
    background_weight: 0.3
  - path: crowns/planted-forest
    licence: MIT
    credit: Wang et al. 2025
    validation: 0
    share: 0.01
    background_weight: 0.05
