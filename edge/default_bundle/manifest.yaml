format_version: 1
finder:
  licence: CC-BY-NC-4.0
  trained_on:
  - name: crowns/bonn-urban
    licence: CC-BY-NC-4.0
    credit: City of Bonn imagery, labelled by Hackathon-Bonn participants
  - name: crowns/neon-partial
    licence: CC-BY-4.0
    credit: NEON imagery; labels from Roboflow's Tree-Top-View
  - name: crowns/neon-yellowstone
    licence: CC-BY-4.0
    credit: NEON imagery, labelled by the Weecology lab
  - name: crowns/oil-palm
    licence: CC-BY-4.0
    credit: Roboflow's palm tree detection v2, by seipppp
  - name: crowns/planted-forest
    licence: MIT
    credit: Wang et al. 2025
  - name: timm/mobilenetv3_small_100.lamb_in1k
    licence: Apache-2.0
    credit: Ross Wightman; trained on ImageNet-1k
  accuracy:
    validation box F1, bonn-urban: 0.677
    validation box F1, neon-partial: 0.661
    validation box F1, neon-yellowstone: 0.669
  gsd_m: 0.1
  threshold: 0.42
treespecvit:
  licence: CC-BY-NC-4.0
  trained_on:
  - name: crowns/bonn-urban
    licence: CC-BY-NC-4.0
    credit: City of Bonn imagery, labelled by Hackathon-Bonn participants
  - name: crowns/neon-partial
    licence: CC-BY-4.0
    credit: NEON imagery; labels from Roboflow's Tree-Top-View
  - name: crowns/neon-yellowstone
    licence: CC-BY-4.0
    credit: NEON imagery, labelled by the Weecology lab
  - name: crowns/planted-forest
    licence: MIT
    credit: Wang et al. 2025
  - name: facebook/dinov2-small
    licence: Apache-2.0
    credit: Meta AI
  - name: timm/mobilenetv3_small_100.lamb_in1k
    licence: Apache-2.0
    credit: Ross Wightman; trained on ImageNet-1k
  accuracy: {}
  architecture:
    variant: lite
    bsm: true
    fgf: true
    glf: true
  input_px: 96
  crop_margin: 0.0
  crop_gsd_m: 0.05
  embedding_size: 384
  backbone_id: baef12f84249d736
head:
  licence: CC-BY-NC-4.0
  trained_on:
  - name: species/idtrees/crops.csv
    licence: CC-BY-4.0
    credit: IDTReeS 2020 competition; NEON field crews
  accuracy:
    cross-validated macro-F1: 0.286
    cross-validated share named: 0.225
    cross-validated precision when named: 0.851
  backbone_id: baef12f84249d736
  species:
  - Acer rubrum L.
  - Amelanchier laevis Wiegand
  - Nyssa sylvatica Marshall
  - Pinus palustris Mill.
  - Quercus alba L.
  - Quercus coccinea
  - Quercus laevis Walter
  - Quercus rubra L.
  - unknown
  temperature: 1.0176
  min_confidence:
  - 1.0
  - 1.0
  - 1.0
  - 0.6507
  - 1.0
  - 1.0
  - 1.0
  - 1.0
  - 1.0
  regions:
  - name: Mountain Lake, Virginia
    lat: 37.395
    lon: -80.53
    radius_km: 6.0
  - name: Ordway-Swisher, Florida
    lat: 29.7
    lon: -81.98
    radius_km: 5.0
gates:
  finder.int8.onnx:
    measure: crown F1 against FP32 at IoU 0.7
    value: 0.9709
    required: 0.93
    int8_share: 1.0
    reference_error: 0.0561
    method: percentile ranges, channel equalisation, bias correction
    float_layers: []
  treespecvit.int8.onnx:
    measure: median cosine to FP32
    value: 0.999
    required: 0.99
    int8_share: 0.965
    reference_error: 0.1316
    method: mse ranges, channel equalisation, bias correction
    float_layers: []
files:
  finder.fp16.onnx: cd5eec5d629d0ccf7a516bd569790a0d68397c4640713037975467fdb5cd0c1c
  finder.fp32.onnx: 2f328425f9d684833a60ae174e2bac549affbff275f22aada74006f287919e5b
  finder.int8.onnx: 9b9b90db7519f0e7958c4839463dbb5ca95c1d1cb0390c270761e3c1734a872f
  finder.safetensors: a1c1060dd0131e79f2b04eeca28a781946be414f2bcf06d02f6a0ad3c7bf544a
  head.npz: 2687627316f453f953ab9726482c63792565c96e8491e42e5478494f872c53ca
  reference.npz: 1a6b05e7a9a2eaa533b75bcb7f4a06ba4fe2779d3744ef78810f35129d080470
  treespecvit.fp16.onnx: ce6768cfcbff21979a7d41f51dd9052ab7be6dee567f99dec2d696efbe57913f
  treespecvit.fp32.onnx: 3f835db54b658b3c266a7a725f06d57814ac34a2ebe40d6ddf8ec94b9868276c
  treespecvit.int8.onnx: 1b1d5be5a187e9d8ab682afcfaae6e6ca26d82aa43f98f677e22d4e684d78762
  treespecvit.safetensors: baef12f84249d736cad58d6069d588d6d3e439070ae3604f1c508a0f7b8f4a9d
