# The finder without Bonn, for commercial use. Nothing here comes from the sites of crowns/neon-benchmark.
network: finder
licence: CC-BY-4.0
schedule: {steps: 5000, batch: 16, learning_rate: 0.005, optimiser: muon}
simulated: {parks: 30, share: 0.07, zoom: [0.45, 1.3]}
pasting:
  share: 0.5
  made_up: 0.18
  foliage:
    path: species/alive-dead/crops.csv
    licence: MIT
    credit: Ben Weinstein; NEON imagery
    skip_sites: [SJER, TEAK, OSBS, SOAP, BLAN, HARV, JERC]  # the benchmark's, and those kept for validation
data:
  - path: crowns/neon-partial
    licence: CC-BY-4.0
    credit: NEON imagery; labels from Roboflow's Tree-Top-View
    validation_sites: [BLAN, HARV, JERC]
    labelled: 0.43
    labels: runs/teacher-open
    share: 0.63
    background_weight: 0.6
    zoom: [0.55, 1.5]
  - path: crowns/neon-yellowstone
    licence: CC-BY-4.0
    credit: NEON imagery, labelled by the Weecology lab
    validation: 0.2
    labels: runs/outlines
    share: 0.26
    zoom: [0.65, 1.9]
  - path: crowns/oil-palm
    licence: CC-BY-4.0
    credit: Roboflow's palm tree detection v2, by seipppp
    validation: 0
    labels: runs/teacher-open
    share: 0.025
    background_weight: 0.3
    zoom: [0.35, 1.1]
  - path: crowns/planted-forest
    licence: MIT
    credit: Wang et al. 2025
    validation: 0
    labels: runs/teacher-open
    share: 0.015
    background_weight: 0.1
    zoom: [0.9, 1.8]
