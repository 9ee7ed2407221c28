# The default bundle's TreeSpecViT. The head's crops are kept out of the distillation,
# so that its cross-validated figures are on images that the backbone has never seen.
network: treespecvit
licence: CC-BY-NC-4.0  # because of Bonn's labels
architecture: {variant: lite}
input_px: 96
teacher: {name: facebook/dinov2-small, licence: Apache-2.0, credit: Meta AI}
teacher_px: 98
schedule: {steps: 4000, batch: 48, learning_rate: 0.0015}
data:
  - path: crowns/bonn-urban
    licence: CC-BY-NC-4.0
    credit: City of Bonn imagery, labelled by Hackathon-Bonn participants
  - path: crowns/neon-partial
    licence: CC-BY-4.0
    credit: NEON imagery; labels from Roboflow's Tree-Top-View
  - path: crowns/neon-yellowstone
    licence: CC-BY-4.0
    credit: NEON imagery, labelled by the Weecology lab
  - path: crowns/planted-forest
    licence: MIT
    credit: Wang et al. 2025
head:
  path: species/idtrees/crops.csv
  licence: CC-BY-4.0
  credit: IDTReeS 2020 competition; NEON field crews
  species_column: scientific_name
  min_crops: 40
  regions:
    - {name: "Mountain Lake, Virginia", lat: 37.395, lon: -80.53, radius_km: 6}
    - {name: "Ordway-Swisher, Florida", lat: 29.70, lon: -81.98, radius_km: 5}
