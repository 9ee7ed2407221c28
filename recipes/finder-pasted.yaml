# The second stage of the default finder: pasted, airy crowns like those in drone frames.
# Nothing here comes from the sites of crowns/neon-benchmark.
network: finder
licence: CC-BY-NC-4.0  # because of Bonn's labels
gsd_m: 0.1
schedule: {steps: 2000, batch: 16, learning_rate: 0.001, seed: 1}
start: runs/finder
pasted: 0.6
simulated: {parks: 30, share: 0.06, zoom: [0.45, 1.3]}
data:
  - path: crowns/bonn-urban
    licence: CC-BY-NC-4.0
    credit: City of Bonn imagery, labelled by Hackathon-Bonn participants
    share: 0.36
    background_weight: 0.8
    zoom: [0.5, 1.7]
  - path: crowns/neon-partial
    licence: CC-BY-4.0
    credit: NEON imagery; labels from Roboflow's Tree-Top-View
    share: 0.36
    background_weight: 0.4
    zoom: [0.5, 1.4]
  - path: crowns/neon-yellowstone
    licence: CC-BY-4.0
    credit: NEON imagery, labelled by the Weecology lab
    share: 0.16
    zoom: [0.6, 1.7]
  - path: crowns/oil-palm
    licence: CC-BY-4.0
    credit: Roboflow's palm tree detection v2, by seipppp
    share: 0.03
    background_weight: 0.4
    zoom: [0.35, 1.1]
    validation: 0
  - path: crowns/planted-forest
    licence: MIT
    credit: Wang et al. 2025
    share: 0.03
    background_weight: 0.1
    zoom: [1.0, 2.0]
    validation: 0
