# The default bundle's TreeSpecViT. Nothing that it is scored on is distilled on: no crop of species/, no site of
# IDTReeS or of the crown benchmark, and not the eastern part of either flight.
network: treespecvit
licence: CC-BY-NC-4.0  # because of Bonn's labels
architecture: {variant: lite}
input_px: 96
schedule: {steps: 4600, batch: 64, learning_rate: 0.002, optimiser: muon}
distil:
  teacher: {name: facebook/dinov2-small, licence: Apache-2.0, credit: Meta AI}
  teacher_px: 112
  data:
    - path: flights/brighton-beach
      licence: BSD-2-Clause
      credit: Piero Toffanin
      crowns: 1300
      patches: 5500
      validation: 0.3
    - path: flights/garfield-park
      licence: CC0-1.0
      credit: OpenDroneMap
      crowns: 2200
      patches: 2500
      validation: 0.3
    - path: crowns/bonn-urban
      licence: CC-BY-NC-4.0
      credit: City of Bonn imagery, labelled by Hackathon-Bonn participants
      crowns: 3000
      patches: 1500
    - path: crowns/neon-partial
      licence: CC-BY-4.0
      credit: NEON imagery; labels from Roboflow's Tree-Top-View
      crowns: 5000
      patches: 2500
    - path: crowns/neon-yellowstone
      licence: CC-BY-4.0
      credit: NEON imagery, labelled by the Weecology lab
      crowns: 850
      patches: 250
    - path: crowns/oil-palm
      licence: CC-BY-4.0
      credit: Roboflow's palm tree detection v2, by seipppp
      crowns: 300
      patches: 400
    - path: crowns/planted-forest
      licence: MIT
      credit: Wang et al. 2025
      crowns: 300
      patches: 400
labels:
  path: species/idtrees/crops.csv
  licence: CC-BY-4.0
  credit: IDTReeS 2020 competition; NEON field crews
  min_trees: 40
  regions:
    - {name: "Mountain Lake, Virginia", lat: 37.395, lon: -80.53, radius_km: 6}
    - {name: "Ordway-Swisher, Florida", lat: 29.70, lon: -81.98, radius_km: 5}
