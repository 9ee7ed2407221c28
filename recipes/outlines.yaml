# For `treescout label`: model-labelled outlines for the sets that have only boxes.
outliner: {name: facebook/sam2.1-hiera-tiny, licence: Apache-2.0, credit: Meta AI}
data:
  - path: crowns/neon-partial
    licence: CC-BY-4.0
    credit: NEON imagery; labels from Roboflow's Tree-Top-View
    validation_sites: [BLAN, HARV, JERC]
  - path: crowns/neon-yellowstone
    licence: CC-BY-4.0
    credit: NEON imagery, labelled by the Weecology lab
    validation: 0.2
