# The default finder: the open one, trained on with Bonn and with drone frames.
# Nothing here comes from the sites of crowns/neon-benchmark.
network: finder
licence: CC-BY-NC-4.0  # because of Bonn's labels
start: runs/finder-open
schedule: {steps: 8500, batch: 16, learning_rate: 0.004, optimiser: muon, seed: 1}
simulated: {parks: 30, share: 0.05, zoom: [0.45, 1.3]}
pasting:
  share: 0.5
  made_up: 0.12
  airy: 0.5
  largest_px: 190
  foliage:
    path: species/alive-dead/crops.csv
    licence: MIT
    credit: Ben Weinstein; NEON imagery
    skip_sites: [SJER, TEAK, OSBS, SOAP, BLAN, HARV, JERC]  # the benchmark's, and those kept for validation
data:
  - path: crowns/bonn-urban
    licence: CC-BY-NC-4.0
    credit: City of Bonn imagery, labelled by Hackathon-Bonn participants
    labels: runs/teacher
    share: 0.3
    background_weight: 0.7
    zoom: [0.55, 1.7]
  - path: crowns/neon-partial
    licence: CC-BY-4.0
    credit: NEON imagery; labels from Roboflow's Tree-Top-View
    validation_sites: [BLAN, HARV, JERC]
    labelled: 0.43
    labels: runs/teacher
    share: 0.38
    background_weight: 0.6
    zoom: [0.55, 1.5]
  - path: crowns/neon-yellowstone
    licence: CC-BY-4.0
    credit: NEON imagery, labelled by the Weecology lab
    validation: 0.2
    labels: runs/outlines
    share: 0.16
    zoom: [0.65, 1.9]
  - path: crowns/oil-palm
    licence: CC-BY-4.0
    credit: Roboflow's palm tree detection v2, by seipppp
    validation: 0
    labels: runs/teacher
    share: 0.025
    background_weight: 0.3
    zoom: [0.35, 1.1]
  - path: crowns/planted-forest
    licence: MIT
    credit: Wang et al. 2025
    validation: 0
    labels: runs/teacher
    share: 0.015
    background_weight: 0.1
    zoom: [0.9, 1.8]
  - path: flights/brighton-beach
    licence: BSD-2-Clause
    credit: Piero Toffanin
    validation: 0
    labels: runs/teacher
    share: 0.04
    background_weight: 0.12
    zoom: [0.6, 1.4]
  - path: flights/garfield-park
    licence: CC0-1.0
    credit: OpenDroneMap
    validation: 0
    labels: runs/teacher
    share: 0.02
    background_weight: 0.12
    zoom: [0.6, 1.4]
